"""The process that hosts one local Ray node. It ends, and the node with it, when its input closes."""

import json
import signal
import subprocess
import sys


def main() -> None:
    import ray

    options = json.loads(sys.argv[1])
    # Ctrl-C is the driver's to handle; it then closes our input.
    signal.signal(signal.SIGINT, lambda *_: None)
    if join := options.pop("join"):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--address={join}"]
        node = subprocess.Popen([*start, "--dashboard-agent-listen-port=0", *flags], stdout=sys.stderr)
        print(join, flush=True)
        sys.stdin.read()
        node.terminate()
        node.wait()
    else:
        context = ray.init(address="local", include_dashboard=False, log_to_driver=False, **options)
        print(context.address_info["gcs_address"], flush=True)
        sys.stdin.read()
        ray.shutdown()


if __name__ == "__main__":
    main()
