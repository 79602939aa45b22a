"""Bundled data. NOTICE, in this folder, gives the credit and the licence."""

from importlib.resources import files

import pandas as pd


def pbc() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Visits and subjects of the Mayo Clinic trial in primary biliary cholangitis (Murtaugh et al. 1994).

    Times are years since enrolment. `status` is "alive", "dead" or "transplant" at `years`.
    """
    with files(__name__).joinpath("pbcseq.csv").open(encoding="utf-8") as file:
        table = pd.read_csv(file)
    table = table.assign(
        year=table["day"] / 365.25,
        years=table["futime"] / 365.25,
        status=table["status"].map({0: "alive", 1: "transplant", 2: "dead"}),
        drug=table["trt"].map({0: "placebo", 1: "penicillamine"}),
        sex=table["sex"].map({"f": "female", "m": "male"}),
    )
    markers = ["bili", "albumin", "ast", "platelet", "protime", "chol", "ascites", "spiders", "hepato", "stage"]
    subjects = table[["id", "years", "status", "drug", "sex", "age"]].drop_duplicates(ignore_index=True)
    return table[["id", "year", *markers]].copy(), subjects
