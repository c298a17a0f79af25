"""Calibration cases that go wrong. They live apart from the tests because another process imports them."""

import os
import time

import pyopencl as cl


def crash(bench, seconds):
    os._exit(77)


def refuse(bench, seconds):
    cl.Program(bench.context, "__kernel void broken() { undeclared = 1; }").build()


def hang():
    time.sleep(600)
