"""Support for the tests of the .rnn language."""
