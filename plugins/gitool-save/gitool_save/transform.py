"""The options of the `save` transform."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, model_validator

from gitool import InputError, LocalPath, PixelTransform, Several

if TYPE_CHECKING:
    from torch import Tensor

    from gitool_save.lookup import ColourTable

SpectraName = Literal["auto", "tissue", "chart"]
BandName = Literal["auto", "nbi", "two-band", "five-band", "pca"]
Wavelengths = Annotated[Several[Annotated[float, Field(ge=380, le=780)]], Field(min_length=1, max_length=401)]


class Save(PixelTransform):
    """Simulates narrow-band imaging from white light, through a reflectance spectrum estimated for each colour.

    It is a function of RGB alone, so it adds no information: its spectra are estimates, not measurements.
    """

    use = "save"
    citation = (
        "Transforming Endoscopic Image Classification with Spectrum-Aided Vision for Early and Accurate Cancer "
        "Identification (SAVE)"
    )

    calibration: LocalPath | None = Field(
        None, description="A file from `gitool save calibrate`. By default, an ideal sRGB camera under D65."
    )
    spectra: SpectraName = Field(
        "auto",
        description="`tissue` models haemoglobin, and `chart` is the paper's method. "
        "`auto` is `tissue`, unless the calibration file is for `chart`.",
    )
    bands: BandName | Wavelengths = Field(
        "auto", description="A named set, or wavelengths in nm. `auto` is the calibration's fitted bands, else `nbi`."
    )
    gain: float | None = Field(
        None,
        gt=0,
        le=16,
        description="Exposure, which rolls off towards white. By default 1 for a fitted picture, and 1.4 for others.",
    )

    @model_validator(mode="before")
    @classmethod
    def _keep_saved_pictures(cls, options: Any) -> Any:
        """Runs spell out every option, so one with all but `spectra` dates from when the chart's were the only ones.

        If it has a calibration file, that file is of version 1 and already means the chart's spectra.
        """
        saved = isinstance(options, dict) and options.keys() == {"calibration", "bands", "gain"}
        if saved and options["calibration"] is None:
            return {**options, "spectra": "chart"}
        return options

    def channels(self, incoming: int) -> int:
        if incoming != 3:
            raise InputError(f"save takes RGB, not {incoming} channels. Put it before the transform that adds them.")
        return 3

    def build(self) -> ColourTable:
        from gitool_save.bands import renderer
        from gitool_save.calibration import Calibration
        from gitool_save.lookup import ColourTable

        calibration = Calibration.read(self.calibration, self.spectra)
        return ColourTable(renderer(calibration, self.bands, self.gain), repr((calibration, self.bands, self.gain)))

    def build_for_batches(self) -> Callable[[Tensor], Tensor]:
        return self.build().for_batches()
