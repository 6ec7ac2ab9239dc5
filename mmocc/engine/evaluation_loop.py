"""MMEngine's test loop over whole videos."""

from collections.abc import Sequence

from mmengine.runner import TestLoop

from mmocc.inference.pipeline import detect_labeled_video
from mmocc.models import create_pipeline
from mmocc.structures import Video


class VideoTestLoop(TestLoop):
    """Runs each video through the pipeline that `mmocc.detect` uses."""

    def run_iter(self, idx: int, data_batch: Sequence[Video]) -> None:
        """Process the videos of batch `idx`, and pass their detections to the evaluator."""
        self.runner.call_hook("before_test_iter", batch_idx=idx, data_batch=data_batch)
        pipeline = create_pipeline(self.runner.model)
        outputs = [
            {"video": video, "detected": detect_labeled_video(pipeline, video)}
            for video in data_batch
        ]
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        self.runner.call_hook(
            "after_test_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs
        )
