"""`gitool review`: find the labels and masks that are probably wrong, and correct them in a browser."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from gitool_curate.review.workflow import review as review

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"workflow": ["review"]})
