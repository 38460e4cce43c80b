"""A subject's species, sex and age, from how people type them to how NWB wants them."""

import re

from safeopt_hil.domain.errors import InputError

SPECIES = {
    "human": "Homo sapiens",
    "rat": "Rattus norvegicus",
    "mouse": "Mus musculus",
    "cat": "Felis catus",
    "pig": "Sus scrofa",
    "sheep": "Ovis aries",
}
SEXES = {"female": "F", "male": "M", "other": "O", "unknown": "U"}
_TAXON = r"http://purl\.obolibrary\.org/obo/NCBITaxon_\d+"
_NUMBER = r"\d+(?:\.\d+)?"
_DURATION = rf"P(?=\d+[.YMWD])(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
_AGE_IN_WORDS = rf"({_NUMBER}) ?(?:(Y)(?:EARS?|RS?)?|(M)(?:ONTHS?|OS?)|(W)(?:EEKS?|KS?)?|(D)(?:AYS?)?)"


def described(species: str, sex: str, age: str) -> dict[str, str]:
    species, sex, age = (" ".join(str(each).split()) for each in (species, sex, age))
    return {"species": _species(species), "sex": _sex(sex), "age": _age(age)}


def _species(typed: str) -> str:
    if re.fullmatch(_TAXON, typed):
        return typed
    if re.fullmatch(r"[A-Z][a-z]+ [a-z]+", name := SPECIES.get(typed.lower(), typed.capitalize())):
        return name
    raise InputError(f"Give the species in Latin, as in 'Macaca mulatta', or as one of {', '.join(SPECIES)}.")


def _sex(typed: str) -> str:
    if (letter := SEXES.get(typed.lower(), typed.upper())) in SEXES.values():
        return letter
    raise InputError(f"Give the sex as one of {', '.join(SEXES)}, or its first letter.")


def _age(typed: str) -> str:
    """An ISO 8601 duration, or a range of two."""
    if re.fullmatch(rf"{_DURATION}(?:/(?:{_DURATION})?)?", typed.upper()):
        return typed.upper()
    if words := re.fullmatch(_AGE_IN_WORDS, typed.upper()):
        return "P" + "".join(filter(None, words.groups()))
    raise InputError("Give the age with its unit, as in '90 days', '34 years' or P90D; or a range, as in P30Y/P39Y.")
