"""Each op as its documentation states it, for float64. Shares no code or rearrangement with the package."""

import torch


def _ensemble(head, prior, gamma):
    return head if prior is None else head + gamma * prior


def _softmax(logits):
    weights = (logits - logits.detach().amax(1, keepdim=True)).exp()
    return weights / weights.sum(1, keepdim=True)


def _is_label(task):
    labels = torch.from_numpy(task.detach().numpy().argmax(1))
    return labels[:, None] == torch.arange(task.shape[1])


def _mean(rows):
    return rows.mean(0) if len(rows) else rows.sum(0)


def mdd_loss(task, head, prior=None, num_source=0, gamma=1.0, eps=1e-5):
    p, is_label = _softmax(_ensemble(head, prior, gamma)), _is_label(task)
    own, others = (p * is_label).sum(1), (p * ~is_label).sum(1)
    return _mean(-own[:num_source].log()), _mean(-(others[num_source:] + eps).log())


def margin(task, head, prior=None, gamma=1.0):
    logits, is_label = _ensemble(head, prior, gamma), _is_label(task)
    return logits[is_label] - logits[_is_label(logits.masked_fill(is_label, -torch.inf))]


def margin_disparity(task, head, prior=None, gamma=1.0, rho=1.0):
    margins = margin(task, head, prior, gamma)
    return torch.where(margins <= 0, 1, torch.where(margins >= rho, 0, 1 - margins / rho))


def scalar_head_loss(head, prior=None, num_source=0, gamma=1.0):
    odds = _ensemble(head, prior, gamma).flatten().exp()
    return _mean(-(odds / (1 + odds))[:num_source].log()), _mean(-(1 / (1 + odds))[num_source:].log())


def information_loss(logits):
    p = _softmax(logits)
    return _mean(-(p * p.log()).sum(1)), _mean(p)


def consistency_loss(teacher, student, threshold=0.9):
    confident = _softmax(teacher.detach()).amax(1) >= threshold
    return _mean(confident * -_softmax(student)[_is_label(teacher)].log())
