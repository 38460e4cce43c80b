"""For a user's own strategy: the type of what `propose` is given."""

from safeopt_hil.search.view import View as View
