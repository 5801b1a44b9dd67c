"""Reads a mapped file slowly, so that its resident memory keeps growing."""

import mmap
import sys
import time

with open(sys.argv[1], "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
    for offset in range(0, len(pages), mmap.PAGESIZE):
        pages[offset]
        if offset % (1 << 20) == 0:
            time.sleep(0.01)
