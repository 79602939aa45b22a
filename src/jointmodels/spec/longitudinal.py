"""A repeated outcome."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from numbers import Integral
from typing import Any, TypeVar

from jointmodels.components.families import FAMILIES, family_names
from jointmodels.components.families.base import Family, Parameter
from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.arguments import checked_name, is_number, outcome_name, refuse_unknown
from jointmodels.spec.associations import Association
from jointmodels.spec.functions import check_expression
from jointmodels.spec.syntax import Call, Constant, Name, Node, column_names, is_call, parse_formula, plain_name, walk
from jointmodels.spec.terms import right_side

Item = TypeVar("Item")


class Longitudinal:
    """A repeated outcome, such as `Longitudinal("log(bili) ~ year + (1 + year | id)")`.

    `name` defaults to the column on the left. `bounds` is the range of a beta score, and `limits` are detection
    limits. `trials` is a number or a column, unless the left side is `cbind(successes, failures)`.
    `levels` orders an ordinal or categorical outcome's labels. `hold`
    fixes visit-level covariates wherever another outcome needs this one between visits.
    `parameters` gives a right side to any of the family's parameters, as in `{"sigma": "1 + (1 | id)"}`. That
    parameter then behaves as an outcome with a name such as `bili.sigma`.
    """

    def __init__(
        self,
        formula: str,
        family: str = "gaussian",
        link: str | None = None,
        name: str | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        limits: tuple[float | None, float | None] | None = None,
        trials: int | str | None = None,
        levels: Sequence[str | float] | None = None,
        hold: Mapping[str, float | str | bool] | None = None,
        parameters: Mapping[str, str] | None = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(Longitudinal, "Longitudinal", unknown)
        require_choice("family", family, FAMILIES)
        self.formula = formula
        self.family = FAMILIES[family]
        self.link = self.family.links[0] if link is None else link
        if self.link not in self.family.links:
            raise ModelError(
                f"The {family} family takes the {' or '.join(map(repr, self.family.links))} link, not {link!r}."
            )
        self.response, right = parse_formula(formula)
        if is_call(self.response, "Surv", "Interval", "Transition"):
            raise ModelError(f"{self.response} is an event: use Event(...), not Longitudinal(...).")
        self.failures: Node | None = None
        if isinstance(self.response, Call) and self.response.function == "cbind":
            self.response, self.failures = self._successes_and_failures(self.response, trials)
        check_expression(self.response)
        self.right = right_side(right)
        self.response_columns = column_names(self.response)
        if not self.response_columns or any(is_call(n, "poly", "ns", "bs") for n in walk(self.response)):
            raise ModelError(f"The left side, {self.response}, must be one value computed from the data.")
        if name is None and len(self.response_columns) > 1:
            raise ModelError(f"The outcome {self.response} uses several columns, so it needs a name=.")
        self.name = outcome_name(self.response_columns[0] if name is None else name)
        self._check_right_side()
        self.bounds, self.limits = self._checked_bounds(bounds), self._checked_limits(limits)
        self.trials_node = self._checked_trials(trials)
        self.trial_columns = column_names(self.trials_node)
        # This is a number if every row has the same, and otherwise the text of what gives each row's.
        self.trials = int(self.trials_node.value) if isinstance(self.trials_node, Constant) else str(self.trials_node)
        self.levels = self._checked_levels(levels)
        self.submodels = self._checked_parameters({} if parameters is None else parameters)
        self.hold = self._checked_hold({} if hold is None else hold)

    @property
    def covariates(self) -> list[str]:
        """The columns that its formulas read."""
        return column_names(*self.factors)

    @property
    def factors(self) -> list[Node]:
        return [factor for each in (self, *self.submodels) for factor in each.right.factors]

    @property
    def measured(self) -> "Longitudinal":
        """The outcome whose visits it is evaluated at."""
        return self

    @property
    def constant_parameters(self) -> list[Parameter]:
        """Those of its family's parameters that have no formula."""
        with_formula = [each.parameter for each in self.submodels]
        return [parameter for parameter in self.family.parameters if parameter not in with_formula]

    def in_family_order(self, constants: Iterable[Item], of_submodels: Iterable[Item]) -> list[Item]:
        """Something for each parameter, as the family takes them."""
        merged = list(constants)
        for submodel, item in zip(self.submodels, of_submodels, strict=True):
            merged.insert(self.family.parameters.index(submodel.parameter), item)
        return merged

    @property
    def mean_shifters(self) -> list["Submodel"]:
        """The submodels that its mean depends on."""
        return [each for each in self.submodels if each.parameter.is_chance or each.parameter.square_shift]

    def read_by(self, association: Association) -> list["Longitudinal"]:
        """What a term in this outcome evaluates."""
        return [self, *(self.mean_shifters if association.on_response_scale else ())]

    @property
    def predictor_words(self) -> str:
        return self.family.predictor_words(self.link, str(self.response))

    @property
    def response_range(self) -> tuple[float, float]:
        """The mean response is the first number, plus the second times the inverse link."""
        return self.bounds[0], (self.bounds[1] - self.bounds[0]) * (1 if isinstance(self.trials, str) else self.trials)

    @property
    def censored_at(self) -> tuple[float, float]:
        """A response at or beyond one of these is censored there."""
        return self.bounds if self.family.takes_bounds else self.limits

    @property
    def is_binary(self) -> bool:
        return self.family.takes_labels and self.trials == 1

    def on_unit_scale(self, response: Any) -> Any:
        """As its family takes it: a bounded score is on 0 to 1, and any other response is unchanged."""
        low, high = self.bounds
        return (response - low) / (high - low)

    def _check_right_side(self) -> None:
        if set(self.response_columns) <= set(self.right.columns):
            raise ModelError(f"{self.name}: the outcome {self.response} is on its own right side.")
        if self.right.strata:
            raise ModelError(f"{self.name}: {self.right.strata[0]} gives an event several baselines; here, use C().")
        if self.family.has_cuts and () not in self.right.fixed:
            raise ModelError(f"{self.name}: an ordinal outcome's cuts stand for its intercept; remove '- 1' or '0'.")
        if self.family.predicts_each_level and self.right.offset_labels:
            raise ModelError(f"{self.name}: a categorical outcome has several predictors, so it takes no offset().")

    def _require_family(self, argument: str, takes_it: Callable[[Family], bool]) -> None:
        if not takes_it(self.family):
            raise ModelError(f"{self.name}: {argument}= is for {family_names(takes_it)}, not {self.family.name}.")

    def _checked_bounds(self, bounds: Any) -> tuple[float, float]:
        if bounds is None:
            return 0.0, 1.0
        self._require_family("bounds", lambda family: family.takes_bounds)
        is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2 and all(map(is_number, bounds))
        if not is_pair or bounds[0] >= bounds[1]:
            raise ModelError(f"{self.name}: bounds must be two numbers, (low, high), not {bounds!r}.")
        return float(bounds[0]), float(bounds[1])

    def _checked_limits(self, limits: Any) -> tuple[float, float]:
        if limits is None:
            return -inf, inf
        self._require_family("limits", lambda family: family.takes_limits)
        if isinstance(limits, tuple | list) and len(limits) == 2:
            low, high = (side if limit is None else limit for limit, side in zip(limits, (-inf, inf), strict=True))
            if (is_number(low) or low == -inf) and (is_number(high) or high == inf) and low < high:
                if high <= 0 and self.link == "log":
                    raise ModelError(f"{self.name}: the upper limit must be above zero, as its values are.")
                # Nothing positive is censored at zero.
                return -inf if low <= 0 and self.link == "log" else float(low), float(high)
        raise ModelError(f"{self.name}: limits must be (low, high), each a number or None, not {limits!r}.")

    def _successes_and_failures(self, pair: Call, trials: Any) -> tuple[Node, Node]:
        if not self.family.takes_trials:
            raise ModelError(f"{pair} counts successes and failures, so it needs family='binomial' or 'betabinomial'.")
        if len(pair.arguments) != 2 or pair.keywords or trials is not None:
            raise ModelError(f"{pair} must be cbind(successes, failures), and then takes no trials=.")
        check_expression(pair.arguments[1])
        return pair.arguments[0], pair.arguments[1]

    def _checked_trials(self, trials: Any) -> Node:
        match self.failures:
            case None:
                pass
            case Call("-", (Name() as total, successes)) if successes == self.response:
                return total
            case Call("-", (Constant(float(count)), successes)) if successes == self.response and count.is_integer():
                trials = int(count)
            case failures:
                return Call("+", (self.response, failures))
        if trials is None:
            if self.family.needs_trials:
                raise ModelError(f"{self.name}: the {self.family.name} family needs trials=, a number or a column.")
            return Constant(1.0)
        self._require_family("trials", lambda family: family.takes_trials)
        if isinstance(trials, Integral) and not isinstance(trials, bool) and int(trials) >= 1:
            return Constant(float(trials))
        if trials == str(self.response):
            raise ModelError(f"{self.name}: the outcome cannot be its own number of trials.")
        return Name(checked_name(f"{self.name}: trials, unless a whole number above zero,", trials))

    def _checked_levels(self, levels: Any) -> list[Any] | None:
        if levels is None:
            return None
        self._require_family("levels", lambda family: family.has_levels)
        is_list = isinstance(levels, tuple | list | range) and all(isinstance(x, str) or is_number(x) for x in levels)
        if not is_list or min(len(set(levels)), len(set(map(str, levels)))) < max(2, len(levels)):
            raise ModelError(f"{self.name}: levels must list two or more different labels, in order, not {levels!r}.")
        return list(levels)

    def _checked_parameters(self, parameters: Any) -> list["Submodel"]:
        if not isinstance(parameters, Mapping) or not all(isinstance(each, str) for each in parameters.values()):
            raise ModelError(
                f"{self.name}: parameters must map names to right sides, as in {{'sigma': '1 + (1 | id)'}}."
            )
        known = [parameter.name for parameter in self.family.parameters]
        for name in parameters:
            if not known:
                raise ModelError(
                    f"{self.name}: the {self.family.name} family has no parameter {name!r}, nor any other."
                )
            require_choice(f"parameter of the {self.family.name} family:", name, known)
        return [
            Submodel(self, each, parameters[each.name]) for each in self.family.parameters if each.name in parameters
        ]

    def _checked_hold(self, hold: Any) -> dict[str, Any]:
        if not isinstance(hold, Mapping):
            raise ModelError(f"{self.name}: hold must map covariates to values, as in {{'recall': 0}}.")
        for column, value in hold.items():
            require_choice(f"covariate of {self.name} in hold=:", plain_name(column), self.covariates)
            if not (isinstance(value, str) or is_number(value)):
                raise ModelError(f"{self.name}: hold needs a number or a label for {column}, not {value!r}.")
        return {plain_name(column): value for column, value in hold.items()}

    def __repr__(self) -> str:
        return f"Longitudinal({self.formula!r}, family={self.family.name!r}, name={self.name!r})"


class Submodel(Longitudinal):
    """The formula for one of a marker's parameters. To association terms it is a marker that nobody measures."""

    def __init__(self, marker: Longitudinal, parameter: Parameter, formula: str) -> None:
        self.marker = marker
        self._place = marker.family.parameters.index(parameter)
        self.formula = formula
        self.name = f"{marker.name}.{parameter.name}"
        left, tilde, right = formula.partition("~")
        if tilde and left.strip() not in ("", parameter.name):
            raise ModelError(f"{self.name}: give only a right side, as in 'year + (1 | id)', not {formula!r}.")
        self.right = right_side(parse_formula(f"{parameter.name} ~ {right if tilde else formula}")[1])
        self.family = marker.family
        self.link = parameter.link
        self.response = Name(self.name)
        self.response_columns = marker.response_columns
        self.bounds = (0.0, 1.0)
        self.trials = 1
        self.submodels = []
        self._check_right_side()

    @property
    def parameter(self) -> Parameter:
        return self.family.parameters[self._place]

    @property
    def covariates(self) -> list[str]:
        return self.marker.covariates

    @property
    def constant_parameters(self) -> list[Parameter]:
        return []

    @property
    def measured(self) -> Longitudinal:
        return self.marker

    @property
    def predictor_words(self) -> str:
        return f"{self.link}({self.name})"

    def __repr__(self) -> str:
        return f"<{self.name} ~ {self.formula}>"
