"""The errors that a user can cause. Each message names the cause and the remedy."""


class InputError(ValueError):
    """A file, an option or an argument cannot be used. Exit status 2."""


class StudyError(InputError):
    """The study is not valid."""


class SettingError(InputError):
    """Something that is not one of the study's settings was given as one."""


class StrategyError(InputError):
    """A strategy could not be loaded, or failed while proposing."""


class JournalError(InputError):
    """A journal cannot be read, or is in use."""


class Halted(Exception):
    """The readings say that it is not safe to go on. Latched until the operator gives a reason. Exit status 3."""
