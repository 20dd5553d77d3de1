"""The words and affixes that labs put in labels. Words are in lower case."""

import re

# Taken as controls when none is named, unless a variable has the name.
CONTROLS = (
    *("control", "ctrl", "non-targeting", "non_targeting", "non targeting", "nontargeting"),
    *("ntc", "negctrl", "observational"),
)

# A control in one screen, and a treatment, a gene, a missing label or a footer in another.
DOUBTFUL = frozenset(
    {*CONTROLS, "nt", "wt", "wildtype", "wild-type", "wild type", "wild_type", "none", "na"}
    | {"untreated", "unperturbed", "baseline", "reference", "mock", "vehicle", "dmso", "obs"}
    | {"scramble", "scrambled", "safe-harbor", "safe_harbor", "safe harbor", "-1"}
    | {"total", "mean", "average", "sum"}
)

UNASSIGNED = frozenset(
    {"", "unassigned", "unknown", "multiplet", "doublet", "nan", "n/a", "#n/a", "<na>", "null"}
    | {"-", "?", "*"}
)

# What was done to the target, or how strongly.
SETTING_SUFFIX = re.compile(
    r"(?P<stem>.+?)[_\-. ](?P<setting>ko|kd|oe|knock-?(?:out|down)|overexpression|crispr[ia]"
    r"|inhibit(?:or|ion|ed)?|activat(?:e|or|ion|ed)|low|mid|high|weak|strong)",
    re.IGNORECASE,
)

# The same in other spellings, which are read only around a known name: KO-A, ΔA, A-/-.
SETTING_AFFIXES = (
    re.compile(r"(?P<setting>ko|kd|oe|crispr[ia])[_\-. ](?P<stem>.+)", re.IGNORECASE),
    re.compile(r"(?P<setting>[Δ∆])\s?(?P<stem>.+)"),
    re.compile(r"(?P<stem>.+?)\s?(?P<setting>[Δ∆]|-/-)"),
)

GUIDE_SUFFIX = re.compile(
    r"(?P<stem>.+?)(?P<style>[_\-.](?i:sgrna|grna|guide|sg|sh|si|g)[_-]?|sg|g|[_\-.]| ?#)"
    r"(?P<guide>\d+)"
)

# What spreadsheets make of MARCH8, SEPT2, OCT4 and DEC1.
DATE = re.compile(r"\d{1,2}-(Mar|Sep|Oct|Dec)|(Mar|Sep|Oct|Dec)-\d\d|\d{4}-\d\d-\d\d 00:00:00")

COLLECTION = re.compile(
    r"(?:frozenset\()?(?:[\[{]|(?:frozen)?set\(|do\()(?P<names>[^\[\]{}():]*)[\]})]\)?"
)

GUIDE_PREFIXES = ("sg", "sh", "si")

# These join two targets only where each side is a known name.
JOINERS = "_,;|/& "
