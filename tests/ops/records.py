"""One record for each operation and wrapper. Every check in this folder runs on all of them."""

# The families draw their inputs from one stream, so a new one goes last.
# isort: off
from tests.ops import records_elementwise  # noqa: F401
from tests.ops import records_structure  # noqa: F401
from tests.ops import records_reductions  # noqa: F401
from tests.ops import records_creation  # noqa: F401
from tests.ops import records_nn  # noqa: F401
from tests.ops import records_numerics  # noqa: F401
from tests.ops import records_linalg  # noqa: F401
from tests.ops import records_assignment  # noqa: F401
from tests.ops import records_conv  # noqa: F401
from tests.ops import records_binning  # noqa: F401
from tests.ops import records_scipy  # noqa: F401
from tests.ops.records_base import RECORDS, Record

__all__ = ["RECORDS", "Record"]
