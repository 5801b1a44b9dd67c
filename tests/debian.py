"""Unpacks Debian's packages of another suite or processor into a private folder. Nothing is installed."""

from harness import TOOL_CACHE, execute, lacking, need


def unpacked(suite, architecture, *packages):
    need("apt-get", "dpkg")
    top = TOOL_CACHE / "-".join([suite, architecture, *packages])
    if (top / "unpacked").exists():
        return top / "root"
    mirrors = execute(["apt-get", "indextargets", "--format", "$(REPO_URI)"]).stdout.split()
    mirror = next((uri for uri in mirrors if uri.endswith("/debian/")), None) or lacking("a Debian mirror")
    for folder in ("lists/partial", "cache/archives/partial"):
        (top / folder).mkdir(parents=True, exist_ok=True)
    (top / "status").touch()
    (top / "sources").write_text(
        f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main\n"
    )
    places = {"Etc::sourcelist": "sources", "Etc::sourceparts": "none", "State::lists": "lists"}
    places.update({"State::status": "status", "Cache": "cache"})
    apt = ["apt-get", "-qy", *(f"-oDir::{name}={top / place}" for name, place in places.items())]
    apt += [f"-oAPT::Architecture={architecture}", f"-oAPT::Architectures={architecture}"]
    for step in (["update"], ["install", "--download-only", "--no-install-recommends", *packages]):
        result = execute([*apt, *step], timeout=900)
        if result.returncode:
            lacking(f"{' '.join(packages)} of Debian {suite} ({result.stderr[-200:]})")
    for package in top.glob("cache/archives/*.deb"):
        assert execute(["dpkg", "-x", package, top / "root"]).returncode == 0
    (top / "unpacked").touch()
    return top / "root"
