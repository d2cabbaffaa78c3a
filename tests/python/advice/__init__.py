"""Each message that gives advice is provoked, and then its advice is followed.

Advice that needs a server, a cluster or large files is followed beside the other tests of those.
"""
