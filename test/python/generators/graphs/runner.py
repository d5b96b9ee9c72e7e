"""Calls a library in a process of its own, so that a crash in generated code is only a finding.

It reads a pickled list of streams, each a list of calls' inputs. For each stream it writes a
pickled list of the calls' outputs, or the message of a call that was refused.
"""

import pickle
import sys

import rnnc


def main():
    model = rnnc.load(sys.argv[1])
    for calls in pickle.load(sys.stdin.buffer):
        try:
            answer = [model.run(inputs) for inputs in calls]
        except rnnc.Error as error:
            answer = str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        model.reset()


if __name__ == "__main__":
    main()
