import os

# Every download of a known dataset, in any process of the suite, goes to this mirror alone. It is no address, so the
# download fails without opening a connection. `tests.support.mirror` puts a local server in its place.
os.environ["DGSPLITS_MIRROR"] = "no-downloads:in-tests"
