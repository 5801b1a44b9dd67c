"""The sensors of GPUs, on a made-up sysfs tree."""

import pytest


def test_amdgpu_sensors(kymo):
    files = {
        "vendor": "0x1002",
        "gpu_busy_percent": "71",
        "mem_busy_percent": "",
        "mem_info_vram_used": "4096",
        "pp_dpm_sclk": "0: 500Mhz\n1: 1700Mhz *\n2: 2100Mhz",
        "hwmon/hwmon3/power1_input": "250000000",
        "hwmon/hwmon3/temp2_input": "61000",
        "hwmon/hwmon3/temp2_label": "junction",
    }
    for card, address in (9, "0000:03:00.0"), (17, "0000:83:00.0"):
        device = kymo.folder / "sys/devices" / address
        for name, text in {**files, "unique_id": f"{card}e5c0ffee"}.items():
            (device / name).parent.mkdir(parents=True, exist_ok=True)
            (device / name).write_text(f"{text}\n")
        (kymo.folder / f"sys/class/drm/card{card}").mkdir(parents=True)
        (kymo.folder / f"sys/class/drm/card{card}/device").symlink_to(device)

    def sensors(*flags):
        run = kymo.record("sleep", "0.2", flags=["--sysfs", kymo.folder / "sys", *flags])
        return {row["name"]: row["mean"] for row in run.view("counters") if row["name"].startswith("gpu")}, run

    values = {"utilization": 71, "memory": 4096, "clock": 1700, "power": 250, "temperature.junction": 61}
    for choice in ("1", "83:00.0", "GPU-17E5"):
        means, run = sensors("--gpu-devices", choice)
        assert means == pytest.approx({f"gpu1.{name}": values[name] for name in values})
        assert run.view("counters").named("gpu1.power")["device"] == "0000:83:00.0"
    assert sensors()[0] == {}
    assert "no GPU matches --gpu-devices 5; 2 were found" in sensors("--gpu-devices", "5")[1].result.stderr
