"""Tenants, the network and the config file."""

import json
import os
import signal
import socket
import subprocess
import time

import grpc
import pytest
from peercopy.v1 import peercopy_pb2 as pb
from peercopy.v1 import peercopy_pb2_grpc

import peercopy
from conftest import COMMAND, FAKE_DRIVER, MIB, Authority, eventually, free_address, refusal

CONFIG = f"""
platform = "host"

[tenants.red]
folder = "red"
group = {os.getgid()}
certificate = "red.example"
devices = [1]
device-memory = "8MiB"

[tenants.blue]
folder = "blue"
"""


@pytest.fixture
def config(folder):
    (folder / "config.toml").write_text(CONFIG)
    return folder / "config.toml"


@pytest.fixture
def daemon(start, config):
    return start("--config", config)


@pytest.fixture
def connect(daemon, folder):
    return lambda name, **options: peercopy.Client(f"{folder}/{name}/peercopy.sock", **options)


def test_folders_have_their_group_and_mode(daemon, folder):
    def modes(name):
        paths = (
            folder / name,
            folder / name / "peercopy.sock",
            folder / name / "peercopy.sock.local",
        )
        return [path.stat().st_mode & 0o777 for path in paths]

    assert modes("red") == [0o750, 0o660, 0o660] and modes("blue") == [0o700, 0o600, 0o600]


@pytest.mark.parametrize("shared_memory", [True, False])
def test_what_is_another_tenants_looks_like_nothing(connect, shared_memory):
    red, blue = connect("red"), connect("blue", shared_memory=shared_memory)
    secret = red.put("a", b"red").buffer
    red.create_kernel("k")
    red.raise_counter("c")
    calls = [blue.get, blue.free, blue.checksum, lambda ref: blue.clone(ref, "b")]

    def errors():
        found = []
        for call in calls + [lambda ref: blue.map(blue.buffer(ref))] * shared_memory:
            for ref in "a", secret:
                with pytest.raises(peercopy.NotFoundError) as error:
                    call(ref)
                found.append(str(error.value))
        return found

    while_it_exists = errors()
    assert (blue.buffers(), blue.counters()) == ([], {})
    assert [kernel.name for kernel in blue.kernels()] == ["cpu0", "cpu1"]
    assert [device.allocated_bytes for device in blue.topology().devices] == [0, 0]
    blue.put("a", b"blue")
    blue.free("a")
    assert red.get("a") == b"red"
    red.free("a")
    assert errors() == while_it_exists


def test_another_tenants_operation_and_lease_are_out_of_reach(connect, folder):
    connect("red").put("a", b"red")
    red, blue = (
        peercopy_pb2_grpc.PeerCopyServiceStub(
            grpc.insecure_channel(f"unix:{folder}/{name}/peercopy.sock")
        )
        for name in ("red", "blue")
    )
    copy = {"source": {"name": "a"}, "new_buffer": {"name": "b"}}
    operation = red.StartCopy(pb.StartCopyRequest(copy=copy)).operation
    stream = red.OpenLease(pb.OpenLeaseRequest(hold={"name": "a"}))
    lease = next(stream).lease_id
    for call in (
        lambda: blue.CancelOperation(pb.CancelOperationRequest(id=operation.id)),
        lambda: blue.Read(pb.ReadRequest(lease_id=lease)),
        lambda: next(blue.OpenLease(pb.OpenLeaseRequest(resume_lease_id=lease))),
    ):
        with pytest.raises(grpc.RpcError) as error:
            call()
        assert error.value.code() == grpc.StatusCode.NOT_FOUND


def test_quotas_and_their_defaults(connect):
    red = connect("red")
    (device,) = red.topology().devices
    assert (device.kernel, device.memory_bytes, red.info().tenant) == ("cpu1", 8 * MIB, "red")
    for call in lambda: red.alloc(9 * MIB), lambda: red.create_kernel("k", dedicated=True):
        with pytest.raises(peercopy.ResourceExhaustedError, match="quota"):
            call()


def test_only_the_operator_sees_and_acts_as_others(daemon, connect):
    connect("red").put("a", b"red")
    assert daemon.get("a", "--tenant", "red") == b"red"
    assert {t["name"]: t["buffers"] for t in daemon.json("tenants")["tenants"]}["blue"] == 0
    assert "no tenant" in daemon.error(3, "--tenant", "green", "ls")
    posing = [connect("blue", tenant=name) for name in ("red", "green", "operator")]
    for call in (
        connect("blue").tenants,
        *(lambda c=client: c.map("a") for client in posing),
        posing[0].buffers,
    ):
        with pytest.raises(peercopy.PermissionDeniedError, match="only the operator"):
            call()


def test_tenants_change_without_losing_a_buffer(daemon, connect, config, folder):
    connect("red").put("a", bytes(4 * MIB))
    connect("blue").put("a", b"blue")
    config.write_text(CONFIG.replace("blue", "green").replace("8MiB", "2MiB").replace("[1]", "[0]"))
    daemon.replace_worker(signal.SIGHUP)
    assert list((folder / "blue").iterdir()) == [] and connect("green").buffers() == []
    assert connect("red").get("a") == bytes(4 * MIB)
    assert daemon.get("a", "--tenant", "blue") == b"blue"
    config.write_text(CONFIG)
    daemon.replace_worker(signal.SIGHUP)
    assert connect("blue").get("a") == b"blue"
    assert "green" not in daemon.run("tenants").stdout.decode()


def test_a_bad_config_stops_neither_the_worker_nor_a_recovery(daemon, connect, config):
    connect("red").put("a", b"red")
    config.write_text(CONFIG.replace("[1]", "[7]"))
    assert 'line 8: "devices": the daemon has no device' in daemon.refused_reload()
    config.write_text('devices = "0"' + CONFIG)
    assert 'line 1: "devices": only a restart' in daemon.refused_reload()
    config.write_text("[broken")
    assert "line 1" in daemon.refused_reload()
    daemon.replace_worker(signal.SIGKILL)
    assert connect("red").get("a") == b"red"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"8MiB"', "8MiB", "line 9: this is not TOML"),
        ('"8MiB"', '"lots"', 'line 9: "device-memory": "lots" is not a size'),
        ("device-memory", "memory", 'line 9: "memory": there is no such setting'),
        ('"host"', '"tpu"', "line 2"),
        ('"host"', '"host"\ngrace = true', "line 3"),
        ("devices = [1]", "devices = []", 'line 8: "devices": the list is empty'),
        ("devices = [1]", "buffers = -1", "line 8"),
        ("devices = [1]", 'loans = "no"', "write true or false"),
        ("devices = [1]", "mode = 0o755", 'line 8: "mode"'),
        (f"group = {os.getgid()}", 'group = "no such"', "line 6"),
        ("tenants.blue", "tenants.operator", "line 11: that name is taken"),
        ("tenants.blue", "tenants.'a/b'", "not a tenant's name"),
        ('folder = "blue"', "", "line 11: a tenant needs a folder"),
        ('folder = "blue"', 'certificate = "red.example"', "already that of"),
        ('folder = "blue"', 'certificate = "b"', 'line 12: "certificate": nobody could come in'),
        ('"blue"', '"~/blue"', 'line 12: "folder": only a shell expands ~'),
        ('"host"', '"host"\nlisten = "127.0.0.1:7"', 'line 3: "listen": --listen needs'),
        ("devices = [1]", 'device_memory = "8MiB"', 'line 8: "device_memory": line 9 sets it too'),
        ('"8MiB"', "40", 'line 9: "device-memory": 40 B is too little'),
        ("devices = [1]", 'host-memory = "1MiB"', 'line 8: "host-memory": 1 MiB is too little'),
    ],
)
def test_a_mistake_is_reported_with_its_line(config, folder, old, new, message):
    config.write_text(CONFIG.replace(old, new))
    assert message in refusal("--config", config, "--socket", folder / "s", code=2)


@pytest.mark.parametrize(
    "line",
    [
        'staging-memory = "1MiB"',
        'host-memory = "1MiB"',
        'devices = ["GPU-zz"]',
        "no-peer-link = [0, 9]",
    ],
)
def test_a_setting_that_does_not_fit_the_devices_has_its_line(daemon, config, folder, line):
    other = folder / "other.toml"
    other.write_text(f'{line}\nplatform = "host"')
    config.write_text(line + CONFIG)
    origin = f'toml, line 1: "{line.split()[0]}": '
    assert origin in refusal("--config", other, "--socket", folder / "s")
    assert origin in daemon.refused_reload()


@pytest.mark.parametrize(("line", "key"), [(1, "tls-cert"), (2, "tls-key"), (3, "tls-ca")])
def test_an_unusable_tls_file_has_its_line(config, folder, line, key):
    words = Authority(folder / "tls").flags("server")
    files = {flag[2:]: path for flag, path in zip(words[::2], words[1::2], strict=True)}
    files[key] = config
    config.write_text("".join(f'{name} = "{path}"\n' for name, path in files.items()) + CONFIG)
    assert f'line {line}: "{key}": cannot use' in refusal(
        "--config", config, "--socket", folder / "s"
    )


def test_the_least_quotas_are_enough_for_a_client(start, config, folder):
    config.write_text(CONFIG + 'device-memory = "2MiB"\nhost-memory = "3MiB"')
    start("--config", config)
    blue = peercopy.Client(f"{folder}/blue/peercopy.sock")
    assert blue.map(blue.alloc(2 * MIB))


@pytest.mark.parametrize("where", ['"red/inner"', '"."', '"red"'])
def test_a_folder_holds_one_tenants_sockets_alone(config, folder, where):
    config.write_text(CONFIG.replace('"blue"', where))
    assert "would hold the socket" in refusal("--config", config, "--socket", folder / "s")


def test_a_file_from_windows_works_and_flags_win(start, config, folder):
    text = "no_peer_access = true\nstaging-memory = '1K'" + CONFIG + "mode = 0o666"
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    daemon = start("--config", config, "--staging-memory", "16MiB")
    assert daemon.json("topo")["links"][0]["state"] == "disabled"
    assert (folder / "blue").stat().st_mode & 0o777 == 0o755
    config.write_text(text, encoding="utf-16")
    assert "UTF-16" in daemon.refused_reload()


def test_the_network_needs_tls_or_loopback(start, folder):
    flags = "--platform", "host", "--socket", folder / "s", "--listen"
    address = free_address()
    assert "mutual TLS" in refusal(*flags, address, code=2)
    assert "loopback" in refusal(*flags, address.replace("127.0.0.1", "0.0.0.0"), "--insecure")
    assert "not an address" in refusal(*flags, "7070", "--insecure", code=2)
    daemon = start("--platform", "host", "--listen", address, "--insecure")
    assert "in use" in refusal(*flags, address, "--insecure")
    daemon.put("a", bytes(9 * MIB), "--endpoint", address)
    assert daemon.get("a") == bytes(9 * MIB)


def test_certificates_name_tenants_and_can_change(start, config, folder):
    authority, address = Authority(folder / "first"), free_address()
    flags = "--config", config, "--listen", address, "--operator", "admin"
    (folder / "tls").symlink_to(authority.folder)
    own = [str(word).replace("first", "tls") for word in authority.flags("server")]
    assert "cannot use the TLS key" in refusal(
        *flags, *own[:3], authority.flags("admin")[3], *own[4:]
    )
    daemon = start(*flags, *own)

    def over_tls(name, *arguments, by=authority, **options):
        return daemon.run("--endpoint", address, *by.flags(name), *arguments, **options)

    over_tls("red.example", "put", "-", "a", input=b"red" * MIB)
    assert daemon.get("a", "--tenant", "red") == b"red" * MIB
    assert b"red" in over_tls("admin", "tenants").stdout
    assert b"no tenant" in over_tls("stranger", "ls", code=1).stderr
    assert "cannot talk" in daemon.error(4, "--endpoint", address, "ls")
    second = Authority(folder / "second")
    forged = [*second.flags("red.example")[:4], *authority.flags("admin")[4:]]
    assert "certificate" in daemon.error(4, "--endpoint", address, *forged, "ls")

    (folder / "tls").unlink()
    (folder / "tls").symlink_to(second.folder)
    assert "No such file" in daemon.refused_reload()
    second.flags("server")
    daemon.replace_worker(signal.SIGHUP)
    assert over_tls("red.example", "get", "a", "-", by=second).stdout == b"red" * MIB
    over_tls("red.example", "ls", code=4)


@pytest.mark.parametrize("suffix", ["", ".local"])
def test_one_tenants_connections_leave_room_for_others(start, config, folder, suffix):
    daemon = start("--config", config, prefix=["sh", "-c", 'ulimit -n 400 && exec "$0" "$@"'])
    path = f"{folder}/red/peercopy.sock"
    idle = []
    for _ in range(daemon.json("status")["limits"]["max_connections"]):
        idle.append(
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET if suffix else socket.SOCK_STREAM)
        )
        idle[-1].connect(path + suffix)

    def use():
        client = peercopy.Client(path)
        return client.alloc(1, timeout=20) and client.kernels(timeout=20)

    with pytest.raises(peercopy.ResourceExhaustedError, match="connections"):
        use()
    daemon.put("a", b"blue", "--endpoint", f"{folder}/blue/peercopy.sock")
    for connection in idle:
        connection.close()
    eventually(lambda: daemon.run("--endpoint", path, "ls", code=None).returncode == 0)
    assert use()


def test_new_tenants_cost_no_client_its_lease(start, config, folder):
    limited = ["sh", "-c", 'ulimit -n 1024 && exec "$0" "$@"']
    daemon = start("--config", config, "--client-timeout", 3, prefix=limited)
    path = f"{folder}/blue/peercopy.sock"

    def open_lease(resumed=0):
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        channel = grpc.insecure_channel(f"unix:{folder}/red/peercopy.sock", own_connection)
        stub = peercopy_pb2_grpc.PeerCopyServiceStub(channel)
        stream = stub.OpenLease(pb.OpenLeaseRequest(resume_lease_id=resumed))
        return next(stream).lease_id, stream, channel

    clients = [peercopy.Client(path) for _ in range(22)]
    leased = [client.alloc(16) for client in clients]
    streams = [open_lease() for _ in clients]
    config.write_text(CONFIG + "".join(f'[tenants.t{i}]\nfolder = "t{i}"\n' for i in range(8)))
    daemon.replace_worker(signal.SIGHUP)
    streams = [open_lease(lease) for lease, *_ in streams]
    assert daemon.json("status")["limits"]["max_connections"] + 8 < len(clients)
    time.sleep(3.5)
    assert daemon.json("--tenant", "blue", "status")["buffers"] == len(leased)
    assert daemon.json("--tenant", "red", "status")["leases"] == len(streams)
    with pytest.raises(peercopy.ResourceExhaustedError, match="connections"):
        peercopy.Client(path).alloc(16)
    with pytest.raises(grpc.RpcError, match="connections"):
        open_lease()


def test_silent_connections_do_not_keep_a_client_from_its_lease(start, config, folder):
    daemon = start("--config", config, prefix=["sh", "-c", 'ulimit -n 400 && exec "$0" "$@"'])
    path = f"{folder}/blue/peercopy.sock"
    script = "own = client.alloc(1); print(); input(); print(client.map(own, timeout=10).size)"
    env = {"PEERCOPY_ENDPOINT": path}
    with daemon.python(script, env, stdin=subprocess.PIPE) as client:
        client.stdout.readline()
        client.send_signal(signal.SIGSTOP)
        try:
            daemon.replace_worker(signal.SIGHUP)
            silent = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(40)]
            for connection in silent:
                connection.connect(path + ".local")
        finally:
            client.send_signal(signal.SIGCONT)
        assert client.communicate("\n")[0] == "1\n"


@pytest.mark.parametrize("suffix", ["", ".local", ".lock"])
@pytest.mark.parametrize("kind", ["link", "file", "folder"])
def test_a_reload_repairs_a_folder_and_follows_no_link(daemon, connect, folder, suffix, kind):
    private, path = folder / "private", folder / "red" / f"peercopy.sock{suffix}"
    private.touch(0o600)
    path.unlink()
    {"link": lambda: path.symlink_to(private), "file": path.touch, "folder": path.mkdir}[kind]()
    daemon.replace_worker(signal.SIGHUP)
    assert private.stat().st_mode & 0o777 == 0o600 and not path.is_symlink()
    red = connect("red")
    assert red.map(red.put("a", b"red").buffer)


def test_a_stray_file_counts_only_in_a_new_folder(daemon, config, folder):
    before = (folder / "red" / "peercopy.sock").stat()
    (folder / "red" / "core").touch()
    daemon.replace_worker(signal.SIGHUP)
    assert (folder / "red" / "peercopy.sock").stat().st_mtime_ns == before.st_mtime_ns
    (folder / "blue").rename(folder / "moved")
    (folder / "blue").mkdir()
    (folder / "blue" / "notes").touch()
    assert 'line 12: "folder": folder' in daemon.refused_reload()


def with_mounts(script):
    """A prefix that runs a command after `script`, with mounts that nobody else sees."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("there are no user namespaces")
    return ["unshare", "-rm", "sh", "-c", script + ' && exec "$0" "$@"']


def test_a_folder_can_be_mounted_read_only(daemon, folder):
    inside = folder / "inside"
    inside.mkdir()
    prefix = with_mounts(f"mount --bind -o ro {folder}/blue {inside} && ! test -w {inside}")
    command = [COMMAND, "--endpoint", inside / "peercopy.sock", "put", "-", "a"]
    subprocess.run([*prefix, *command], input=bytes(9 * MIB), check=True)
    assert daemon.get("a", "--tenant", "blue") == bytes(9 * MIB)


def test_a_recovery_needs_no_group(start, config, folder):
    groups = folder / "group"
    groups.write_text("peercopy-test:x:0:\n")
    config.write_text(CONFIG.replace(f"group = {os.getgid()}", 'group = "peercopy-test"'))
    daemon = start("--config", config, prefix=with_mounts(f"mount --bind {groups} /etc/group"))
    daemon.put("a", b"red", "--tenant", "red")
    groups.write_text("")
    assert 'line 6: "group": there is no group' in daemon.refused_reload()
    daemon.replace_worker(signal.SIGKILL)
    assert daemon.get("a", "--endpoint", folder / "red" / "peercopy.sock") == b"red"


def test_a_tenant_that_leaves_is_kept_only_for_its_buffers(daemon, connect, config):
    for name in "red", "blue":
        connect(name).raise_counter("c")
    connect("red").put("a", b"red")
    for text in 'platform = "host"', CONFIG:
        config.write_text(text)
        daemon.replace_worker(signal.SIGHUP)
    assert (connect("red").counters(), connect("blue").counters()) == ({"c": 1}, {})


def test_only_the_operator_learns_why_a_recovery_fails(start, config, folder):
    config.write_text(CONFIG.replace('"host"', '"cuda"'))
    daemon = start("--config", config, env={**FAKE_DRIVER, "FAKE_CUDA_FAULTS": str(folder)})
    (folder / "broken").touch()
    daemon.signal(signal.SIGKILL, daemon.worker())

    def failure(*flags):
        return json.loads(daemon.run(*flags, "--json", "status", code=4).stdout)["failure"]

    eventually(lambda: "cuInit" in failure())
    told = failure("--endpoint", folder / "blue" / "peercopy.sock")
    assert told == "the daemon is recovering; its operator can see why"
