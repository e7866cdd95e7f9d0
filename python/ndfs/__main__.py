"""`python -m ndfs` runs the ndfs command that the client uses."""

import os
import signal
import sys

from ._errors import Error
from ._program import program

if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would too
    try:
        os.execv(program(), ["ndfs", *sys.argv[1:]])
    except Error as error:
        sys.exit(f"ndfs: {error}")
