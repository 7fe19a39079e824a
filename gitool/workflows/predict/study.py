"""From a study's frames, as they stream past, to the few stretches that a reader should look at."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gitool.contracts import Array, Explanation, Predictions
from gitool.data.finding_rule import FindingRule
from gitool.data.images import shrink
from gitool.data.inputs import Source
from gitool.data.names import counted
from gitool.data.study import Finding, Moment, Timeline
from gitool.errors import GitoolError
from gitool.explaining.evidence import assess
from gitool.files import write_csv
from gitool.inference.ensemble import RunEnsemble
from gitool.progress import track
from gitool.workflows.predict import judging
from gitool.workflows.predict.files import PredictionFiles, flags_of, marked
from gitool.workflows.predict.stream import Answered

#: A report pictures this many findings, and as many unclear stretches. findings.csv lists them all.
PICTURED = 24
#: The longer side of a key frame, in pixels.
SIDE = 512
UNCLEAR = "unclear"


class Observation(NamedTuple):
    """All that findings need to know of one frame. These are kept in the journal, so that a study can be resumed."""

    path: str
    #: None for a still.
    frame: int | None
    seconds: float | None
    suspicion: float
    findings: dict[str, float]
    flags: list[str]

    def row(self) -> list[str]:
        return [json.dumps(self)]

    @classmethod
    def read(cls, row: Mapping[str, str]) -> Observation:
        return cls(*json.loads(row["observation"]))


class KeyFrame(NamedTuple):
    plain: Array
    marked: Array


def _rank(finding: Finding) -> tuple[bool, float, int]:
    """Findings by falling confidence, then unclear stretches by falling length."""
    return finding.peak is None, -(finding.peak or 0), -finding.frames


class Study:
    def __init__(self, ensemble: RunEnsemble, rule: FindingRule) -> None:
        self.ensemble, self.tasks, self.rule = ensemble, ensemble.tasks, rule
        self.timelines: dict[str, Timeline] = defaultdict(Timeline)
        self.unfamiliar = Counter[str]()
        self._findings: list[Finding] = []
        self._latest: dict[tuple[str, str], Finding] = {}
        self._key_frames: dict[Finding, KeyFrame] = {}
        #: The time of the frame before, and the findings that it was part of.
        self._before: tuple[float | None, list[Finding]] = None, []

    def observe(self, item: Answered) -> Observation:
        """Take in the next frame, and keep its picture if it may come to be shown."""
        answer, path = item.answer, str(item.source.path)
        findings = judging.findings(self.tasks, answer, self.rule.threshold)
        frame = item.place[1] if item.source.is_video else None
        seen = Observation(path, frame, item.seconds, self.tasks[0].suspicion(answer), findings, flags_of(answer))
        for finding in self.add(seen):
            self._key_frames.pop(finding, None)
            if self._may_be_shown(finding):
                self._key_frames[finding] = self._key_frame(item.rgb, answer)
        if len(self._key_frames) > 4 * PICTURED:
            wanted = {*self._pictured(list(self._key_frames)), *self._still_open(seen)}
            self._key_frames = {finding: own for finding, own in self._key_frames.items() if finding in wanted}
        return seen

    def add(self, seen: Observation) -> list[Finding]:
        """Extend the timeline and the findings, and return those of which this is now the key frame.

        A flagged frame is never normal.
        """
        study = _study_of(seen)
        line = self.timelines[study]
        now = Moment(seen.path, len(line.scores) if seen.frame is None else seen.frame, seen.seconds)
        line.timed = now.seconds is not None
        line.positions.append(now.frame if now.seconds is None else now.seconds)
        line.scores.append(seen.suspicion)
        line.flagged.append(bool(seen.flags))
        self.unfamiliar[study] += "unfamiliar" in seen.flags
        found: Mapping[str, float | None] = seen.findings or ({UNCLEAR: None} if seen.flags else {})
        rule = replace(self.rule, stride=1) if seen.frame is None else self.rule  # every still is judged
        keyed = []
        for name, confidence in found.items():
            finding = self._latest.get((study, name))
            if finding is None or not rule.links(now.frame - finding.end.frame):
                finding = self._latest[study, name] = Finding(study, name, now, now, now, confidence)
                self._findings.append(finding)
            finding.end, finding.frames = now, finding.frames + 1
            finding.all_flags.update(seen.flags)
            if finding.frames == 1 or (confidence or 0) > (finding.peak or 0):
                finding.key, finding.peak, finding.flags = now, confidence, set(seen.flags)
                keyed.append(finding)
            elif confidence is None:
                finding.flags.update(seen.flags)
        self._time(now, [self._latest[study, name] for name in found])
        return keyed

    def _time(self, now: Moment, shown: list[Finding]) -> None:
        """End the findings of the frame before at this frame, and this frame's one step later."""
        before, shown_before = self._before
        self._before = now.seconds, shown
        if now.seconds is None:
            return
        step = 0.0
        if now.frame and before is not None:  # the frame before is of the same video
            step = now.seconds - before
            for finding in shown_before:
                finding.until = now.seconds
        for finding in shown:
            finding.until = now.seconds + step

    def drop_brief(self) -> list[str]:
        """Apply the least duration, and say what that did. A brief finding with a flagged frame stays, as unclear."""
        if not self.rule.min_duration:
            return []
        judged = [finding for finding in self._findings if finding.peak is not None]
        brief = {own for own in judged if own.duration is not None and not self.rule.keeps(own.duration)}
        for finding in brief:
            finding.name, finding.peak, finding.flags = UNCLEAR, None, finding.all_flags
        self._findings = [finding for finding in self._findings if finding not in brief or finding.flags]
        notes = []
        if brief:
            notes.append(f"Left out {counted(len(brief), 'finding')} of less than {self.rule.min_duration:g} s.")
        if untimed := sum(finding.duration is None for finding in judged):
            notes.append(f"Kept {counted(untimed, 'finding')} in frames that have no times, however brief.")
        return notes

    def _still_open(self, seen: Observation) -> list[Finding]:
        return [finding for (study, _), finding in self._latest.items() if study == _study_of(seen)]

    def _may_be_shown(self, finding: Finding) -> bool:
        peak = finding.peak
        return peak is None or sum((other.peak or 0) > peak for other in self._key_frames) < PICTURED

    def _pictured(self, findings: Sequence[Finding]) -> list[Finding]:
        ranked = sorted(findings, key=_rank)
        judged = [finding for finding in ranked if finding.peak is not None]
        return judged[:PICTURED] + ranked[len(judged) :][:PICTURED]

    def _key_frame(self, rgb: Array, answer: Predictions) -> KeyFrame:
        plain = shrink(rgb, SIDE)
        if not any(task.marks_places for task in self.tasks):
            return KeyFrame(plain, plain)
        return KeyFrame(plain, shrink(marked(rgb, answer, self.tasks), SIDE))

    def write(
        self,
        files: PredictionFiles,
        sources: Sequence[Source],
        models: Sequence[str],
        cautions: list[str],
        explained: int,
    ) -> list[dict[str, Any]]:
        """Write findings.csv and the study's report, and return the findings as plain data."""
        from gitool.workflows.pages.study import Setting, Shown, write_study
        from gitool.workflows.pages.study_review import Recording

        findings = sorted(self._findings, key=_rank)
        nothing = Moment("", 0, None)
        header = list(Finding("", "", nothing, nothing, nothing, None).record())
        write_csv(files.path("findings.csv"), header, (finding.record().values() for finding in findings))
        chosen = self._pictured(findings)
        for finding, rgb in _read_again([finding for finding in chosen if finding not in self._key_frames], sources):
            answer = self.ensemble.combine([predictor.predict([rgb]) for predictor in self.ensemble.predictors])
            self._key_frames[finding] = self._key_frame(rgb, answer)
        shown = []
        for rank, finding in enumerate(track([own for own in chosen if own in self._key_frames], "Key frames")):
            frame, wanted = self._key_frames[finding], rank < explained and finding.peak is not None
            shown.append(Shown(finding, frame.marked, self._explain(finding, frame.plain) if wanted else None))
        timed = {name for name, line in self.timelines.items() if line.timed}
        recordings = [Recording(own.path, own.name, files.annotated(own)) for own in sources if str(own.path) in timed]
        setting = Setting(models, self.rule, self.tasks[0].normal, recordings)
        write_study(files.path("report.html"), self.timelines, findings, shown, setting, cautions)
        return [finding.record() for finding in findings]

    def _explain(self, finding: Finding, rgb: Array) -> Explanation | None:
        predictors = self.ensemble.predictors
        able = next((own for own in predictors if own.tasks[0].name_target(finding.name)), None)
        with suppress(GitoolError):  # a finding must be shown even if it cannot be explained
            predictor = able or predictors[-1]
            return assess(predictor, rgb, predictor.explain(rgb, target=finding.name if able else None))
        return None


def _study_of(seen: Observation) -> str:
    return str(Path(seen.path).parent) if seen.frame is None else seen.path


def _read_again(findings: Sequence[Finding], sources: Sequence[Source]) -> Iterator[tuple[Finding, Array]]:
    """The key frames that went by before an interruption, reading no file twice nor past the last that is needed."""
    wanted = defaultdict(list)
    for finding in findings:
        wanted[finding.key.path].append(finding)
    for source in sources:
        if own := wanted.get(str(source.path)):
            frames = {finding: finding.key.frame if source.is_video else 0 for finding in own}
            for frame, _, rgb in source.frames():
                yield from ((finding, rgb) for finding in own if frames[finding] == frame)
                if frame >= max(frames.values()):
                    break
