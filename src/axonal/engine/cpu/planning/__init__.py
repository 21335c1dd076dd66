"""From a program to kernel calls, placed in memory and scheduled."""
