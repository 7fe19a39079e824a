"""`gitool annotate`: send frames with a run's masks or boxes to CVAT or Label Studio, for a person to correct."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from gitool_curate.annotate.workflow import annotate as annotate

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"workflow": ["annotate"]})
