"""Defaults that the API shares with the command line, whose help must import nothing heavy."""

TIMEOUT_SECONDS = 10.0  # for one record: a few times the longest that the sampler waits or samples
MACHINE_WAIT_SECONDS = 15.0  # for a busy sibling thread, which mostly stays for less or for minutes
# llvm-exegesis's, so that the same results give the same clusters.
CLUSTER_EPSILON = 0.1
CLUSTER_MIN_POINTS = 3
