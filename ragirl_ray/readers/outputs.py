"""Tables that ragirl wrote, which a folder of logs may hold beside the logs."""

import pyarrow as pa

SIMULATED = "simulated_by"


def marked_as_simulated(log: pa.Table) -> pa.Table:
    return log.append_column(SIMULATED, pa.repeat("ragirl", len(log)))
