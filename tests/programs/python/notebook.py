"""Runs cells in a real kernel, as a notebook does, and prints what each gave. All comes and goes as JSON.

A cell that prints "interrupt me" is interrupted.
"""

import json
import sys

from jupyter_client import KernelManager

TIMEOUT_S = 100


def run(cell):
    outcome = {"text": "", "value": None, "traceback": None, "types": []}

    def take(message):
        content = message["content"]
        outcome["text"] += content.get("text", "")
        outcome["types"] += list(content.get("data", ()))
        outcome["value"] = content.get("data", {}).get("text/plain", outcome["value"])
        outcome["traceback"] = content.get("traceback", outcome["traceback"])
        if "interrupt me" in content.get("text", ""):
            manager.interrupt_kernel()

    reply = client.execute_interactive(cell, output_hook=take, stop_on_error=False, timeout=TIMEOUT_S)["content"]
    return {**outcome, "error": reply.get("ename")}


manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel(extra_arguments=["--colors=nocolor", "--HistoryManager.enabled=False"])
try:
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(TIMEOUT_S)
    print(json.dumps([run(cell) for cell in json.load(sys.stdin)]))
finally:
    manager.shutdown_kernel(now=True)
