import os
import socket

from ndfs._wire import Connection


def test_a_socket_that_is_replaced_during_a_connect_is_opened_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as old:
        old.bind("socket")
    with socket.socket(socket.AF_UNIX) as new:
        new.bind("new")
        new.listen()
        new.setblocking(False)

        def open_and_replace(path, flags, real_open=os.open):
            handle = real_open(path, flags)
            if os.path.exists("new"):
                os.rename("new", "socket")
            return handle

        with monkeypatch.context() as patched:
            patched.setattr(os, "open", open_and_replace)
            Connection("socket").close()
        with new.accept()[0] as accepted:
            assert accepted.recv(1) == b""
