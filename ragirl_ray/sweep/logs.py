"""A trial's logs, written by Tune's loggers in the trial's own process, to spare the driver."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray.train._internal.storage import StorageContext, _upload_to_fs_path
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback

UPLOAD_SECONDS = 10.0  # how often they reach the run folder


@dataclass(eq=False)
class Logs:
    """It stands in for the `Trial` that the loggers expect."""

    local_path: str
    storage: StorageContext
    config: dict[str, Any]
    checkpoint: bool  # the trial was restored, so its stored logs are continued
    uploaded: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.evaluated_params = self.config
        self.loggers = CSVLoggerCallback(), JsonLoggerCallback(), TBXLoggerCallback()

    def init_local_path(self) -> None:
        Path(self.local_path).mkdir(parents=True, exist_ok=True)

    def add(self, result: dict[str, Any]) -> None:
        for logger in self.loggers:
            logger.log_trial_result(0, self, result)
            if result["done"]:
                logger.log_trial_end(self)
        ending = result["done"] or result.get("should_checkpoint")
        if ending or time.monotonic() - self.uploaded > UPLOAD_SECONDS:
            storage, self.uploaded = self.storage, time.monotonic()
            with suppress(OSError):  # saving the policy reports a folder that cannot be written
                _upload_to_fs_path(
                    self.local_path, storage.storage_filesystem, storage.trial_fs_path
                )
        if result["done"]:
            shutil.rmtree(self.local_path, ignore_errors=True)
