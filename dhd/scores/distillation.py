"""What `distil` measured. Imports no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Distillation:
    """How a student compares with its teacher. No true label is behind any of it, so none of it is an accuracy.

    Attributes:
        agreement: The share of the held-out images that both give the same class, or None if none could be spared.
        agreement_images: The number of those images. The student did not train on them.
        corrected: The share of the teacher's labels that was changed before training, or None if that was not tried.
        speed_up: How many times as fast the student is. This and the times are None if they were not measured.
        teacher_ms: The time for one target image in ONNX Runtime, on one CPU thread.
        student_ms: The same for the student.
    """

    agreement: float | None
    agreement_images: int
    corrected: float | None
    speed_up: float | None = None
    teacher_ms: float | None = None
    student_ms: float | None = None
