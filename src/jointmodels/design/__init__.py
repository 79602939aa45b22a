"""From a specification and a cohort to the arrays that the kernels take."""
