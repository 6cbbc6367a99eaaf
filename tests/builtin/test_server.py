import socket
import struct
from contextlib import closing

import msgspec
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.builtin import values, wire
from harness.builtin.admission import torch_release
from harness.builtin.transport import connect


def connect_to(server, token=None):
    return closing(connect("{}:{}".format(*server.address), token or server.token))


def hung_up(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_listens_on_loopback_by_default(idle_server):
    assert idle_server.address[0] == "127.0.0.1"


def test_a_wrong_token_is_refused(idle_server):
    with pytest.raises(ConnectionError, match="token is wrong"):
        connect_to(idle_server, "guess")


def test_another_torch_release_is_refused(idle_server, connection):
    server = wire.Wire(connection, wire.Reply)
    server.send(wire.Hello(idle_server.token, "1.0"))
    assert torch_release() in server.receive().failure.message


@pytest.mark.parametrize(
    "opening", [struct.pack("!I", wire.MAX_HELLO_BYTES + 1), b"\0\0\0\3abc", b"GET / HTTP/1.1\r\n\r\n"]
)
def test_a_bad_opening_ends_only_that_connection(idle_server, connection, opening):
    connection.sendall(opening)
    assert hung_up(connection)
    with connect_to(idle_server) as server:
        server.send([wire.Sync()], [])
        assert server.receive() == wire.Reply()


@pytest.mark.parametrize(
    "layout",
    [
        wire.Layout("uint8", (wire.MAX_TENSOR_BYTES + 1,), (1,)),
        wire.Layout("strided", (1,), (1,)),
        wire.Layout("uint8", (1 << 20,), (2,)),
        wire.Layout("uint8", (4,), (0,)),
        wire.Layout("uint8", (-2, -2), (1, 1)),
    ],
)
def test_an_impossible_upload_is_refused_before_its_bytes(idle_server, layout):
    with connect_to(idle_server) as server:
        server.send([wire.Put(0, layout)], [])
        with pytest.raises(ConnectionError):
            server.receive()


def test_an_oversized_frame_is_refused_before_its_bytes(idle_server, connection):
    server = wire.Wire(connection, wire.Reply)
    server.send(wire.Hello(idle_server.token, torch_release()))
    server.receive()
    connection.sendall(struct.pack("!I", wire.MAX_FRAME_BYTES + 1))
    assert hung_up(connection)
    server.close()


@pytest.mark.parametrize(
    "name", ["aten::from_file", "aten::save", "aten::_print", "prim::Print", "aten::set_.source_Storage", "os.system"]
)
def test_only_operators_on_tensors_run(idle_server, name, tmp_path):
    with connect_to(idle_server) as server:
        server.send([wire.Define(0, name, [str(tmp_path / "file"), True, 8], {}), wire.Call(0, [], 0)], [])
        assert "does not support the operator" in server.receive().failure.message
    assert list(tmp_path.iterdir()) == []


constants = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.complex_numbers()
    | st.text()
    | st.sampled_from([torch.float16, torch.long, torch.strided, torch.channels_last]),
    st.lists,
)


@given(constants)
def test_constants_survive_the_wire(value):
    sent = msgspec.msgpack.encode(values.encode(value, lambda number: number))
    assert repr(values.decode(msgspec.msgpack.decode(sent, type=wire.Value), None)) == repr(value)


@given(
    st.lists(st.integers(0, 4), max_size=4),
    st.sampled_from([torch.bool, torch.int8, torch.bfloat16, torch.float64, torch.complex64]),
    st.randoms(use_true_random=False),
)
def test_tensors_of_any_layout_survive_the_wire(shape, dtype, random):
    tensor = (torch.randn(shape) * 9).to(dtype).permute(random.sample(range(len(shape)), len(shape))).conj()
    tensor = tensor[..., ::2] if shape and random.random() < 0.5 else tensor
    sent = values.packed(tensor, is_snapshot=random.random() < 0.5)
    received = values.allocate(values.dense_layout(sent))
    values.memory_of(received)[:] = values.memory_of(sent)
    assert torch.equal(received, tensor)


@given(st.binary(max_size=60))
def test_any_frame_is_a_batch_or_a_wire_error(frame):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as peer:
        peer.sendall(struct.pack("!I", len(frame)) + frame)
        with closing(wire.Wire(listener.accept()[0], list[wire.Message])) as receiver:
            try:
                assert all(isinstance(message, int | tuple | msgspec.Struct) for message in receiver.receive())
            except wire.WireError as error:
                assert "malformed frame" in str(error)
