"""Real kills that are quick: the run is made in a forked child, which needs no start-up."""

import os
import signal
import traceback

from ladon.jobs import batches


def killed_after(steps, function):
    """Run ``function(step)`` in a child, which is killed at its Nth call of ``step()``.

    Returns whether it came to that.
    """
    if (child := os.fork()) == 0:
        left, code = [steps], 1

        def step():
            left[0] -= 1
            if left[0] == 0:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            batches._BATCH_SECONDS = 0.002  # so that a short run has commits to be killed between
            function(step)
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)
