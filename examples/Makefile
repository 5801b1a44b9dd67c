# Builds the programs of docs/guide.md. Those that use MPI need mpicc.
CFLAGS = -O2 -g -pthread -I. -I../include
LDLIBS = -lm

all: gravity heat histogram relax rot13
gravity relax: CC = mpicc
