"""The process that hosts a local Prefect server. It ends when its input closes, so it never outlives its owner."""

import socket
import sys
import threading


def main() -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    (descriptor,) = sys.argv[1:]
    app = create_app(ephemeral=False, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=2))

    def stop_with_owner() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_with_owner, daemon=True).start()
    server.run(sockets=[socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main()
