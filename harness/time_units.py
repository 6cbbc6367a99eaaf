"""Units of time, as other programs print them and as people write them in tables."""

# In lower case. Case folding and NFKC both turn the micro sign into this Greek mu.
MILLISECONDS = {
    name: scale
    for names, scale in {
        "ns nsec nsecs nanosecond nanoseconds": 1e-6,
        "us μs usec usecs microsecond microseconds": 1e-3,
        "ms msec msecs millis millisecond milliseconds": 1.0,
        "s sec secs second seconds": 1e3,
        "min mins minute minutes": 6e4,
        "hr hrs hour hours": 3.6e6,
    }.items()
    for name in names.split()
}
# For regular expressions.
UNIT = "|".join(sorted(MILLISECONDS, key=len, reverse=True))
