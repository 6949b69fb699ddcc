"""How much the portal takes. docs/reference/limits.md is filled in from these. Needs no Django.

The longest names are `max_length` in their models. What only one program reads, such as a collector's batch
or a simulator's workload, has its limits beside its format.
"""

KIB = 2**10
MIB = 2**20

# Requests
REQUESTS_A_SECOND = 100
BURST_S = 20
FORM_BYTES = 3 * MIB
FORM_FIELDS = 10_000  # a rollover table has one for each account
CALL_BYTES = 8 * MIB
JSON_VALUES = 500_000
LIST_ITEMS = 10_000

# Budgets
TREE_DEPTH = 20
TEXT_CHARACTERS = 5000
STANDING_GRANTS = 20  # to one account, in one pool, in a month or quarter
DEPUTIES = 10
DEPUTY_DAYS = 366

# Bookings
SHORTEST_BOOKING_S = 60
LONGEST_BOOKING_DAYS = 14
BOOKING_DAYS_AHEAD = 180

# Jobs
QUEUED_JOBS = 20_000
COMMAND_CHARACTERS = 65_536
# Linux starts no program with an argument, or a variable, of 128 KiB.
ARGUMENT_BYTES = 127 * KIB
PATH_LENGTH = 4095
ENVIRONMENT_BYTES = 128 * KIB
VARIABLES = 1000
SECRETS = 50
SECRET_BYTES = 16 * KIB
SECRET_NAME_CHARACTERS = 100
NODE_NAMES = 1000
POOLS_OF_A_JOB = 8
SWEEP_JOBS = 10_000
SWEEP_BYTES = 128 * MIB
SWEEP_VALUES = 20  # that are shown, for each job
SWEEP_VALUE_CHARACTERS = 200
PARENTS = 1000  # in `after`, and again in `after_any`
PIPELINE_STEPS = 100
PIPELINE_DEPENDENCIES = 1000
PASTED_PIPELINE_CHARACTERS = 65_536
STEP_NAME_CHARACTERS = 40
RESULTS = 20
RESULT_NAME_CHARACTERS = 40
LOG_BYTES = 64 * MIB
KUBERNETES_LOG_BYTES = 16 * MIB

# A job's code. All that describes one version must fit in one call.
CODE_FILES = 10_000
CODE_FILE_BYTES = 2 * MIB  # a larger file is data
CODE_BYTES = 64 * MIB
FILES_WITHOUT_GIT = 20_000
FILES_NAMED = 20
DIFF_BYTES = 512 * KIB
SNAPSHOT_BYTES = 4 * MIB  # compressed
STORED_CODE_BYTES = 256 * MIB  # for one person

# Imports
SHEET_BYTES = 2 * MIB
SHEET_ROWS = 10_000
WORKBOOK_BYTES = 8 * MIB  # unpacked
WORKBOOK_TAGS = 400_000
LAB_FILE_BYTES = 2 * MIB
LAB_FILE_VALUES = 200_000  # with each alias counted in full
LAB_CHANGES = 3000  # while a cluster is governed
SACCT_BYTES = 4096 * MIB
SACCT_ROWS = 2_000_000
CELL_CHARACTERS = 200


def format_bytes(count: int) -> str:
    return f"{count / MIB:g} MiB" if count >= MIB else f"{count / KIB:g} KiB"
