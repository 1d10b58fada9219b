import torch
from torch import Tensor

from dhd_kernels import reference
from dhd_kernels._dispatch import FusedOp
from dhd_kernels._kernel import Kernel

_OP = FusedOp(
    Kernel(
        "consistency_loss",
        lambda rows, classes: ((),),
        saved_per_row=4,
        task_name="teacher",
        head_name="student",
    ),
    lambda teacher, student, _, __, ___, threshold: reference.consistency_loss(teacher, student, threshold),
)


def consistency_loss(teacher: Tensor, student: Tensor, threshold: float = 0.9) -> Tensor:
    """The student's cross-entropy with the teacher's confident classes (Sohn et al., NeurIPS 2020).

    With `y = argmax(teacher)`, both `[rows, classes]`:

        loss = mean over all rows of [max softmax(teacher) >= threshold] * -log softmax(student)[y]

    It is 0 where there are no rows. Gradients flow to `student` only.
    """
    if torch.jit.is_scripting():
        return torch.ops.dhd_kernels.consistency_loss(teacher.detach(), student, None, 0, 0.0, threshold)[0]
    return _OP.run(teacher, student, None, 0, 0.0, threshold)[0]
