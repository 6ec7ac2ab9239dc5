"""Box assignment that applies ignored regions in every frame."""

from typing import Any

from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData


@TASK_UTILS.register_module()
class IgnoringIoUAssigner(MaxIoUAssigner):
    """Excludes negative priors that lie mostly in an ignored region from the loss.

    MaxIoUAssigner skips ignored regions in a frame without ground-truth boxes, and in other frames
    also discards the positive priors of an object that overlaps an ignored region.
    """

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        """Assign priors to ground-truth boxes.

        Args:
            pred_instances: Has `priors` of shape (N, 4).
            gt_instances: Has `bboxes` of shape (K, 4) and `labels`.
            gt_instances_ignore: Has the `bboxes` of the ignored regions.
            kwargs: Passed to MaxIoUAssigner.assign.

        Returns:
            The assignment, whose `gt_inds` is -1 for the excluded priors.
        """
        result = super().assign(pred_instances, gt_instances, **kwargs)
        priors = pred_instances.priors
        if gt_instances_ignore is not None and len(gt_instances_ignore) and len(priors):
            max_iof = self.iou_calculator(priors, gt_instances_ignore.bboxes, mode="iof").amax(1)
            result.gt_inds[(max_iof > 0.5) & (result.gt_inds == 0)] = -1
        return result
