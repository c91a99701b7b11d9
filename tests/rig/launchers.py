"""Real MPI and torchrun, which .ci/run installs. They listen on every interface, so each gets a network of its own."""

import os

from tests.conftest import missing, need
from tests.rig import toolchain
from tests.rig.libraries import TOOLS

MPI = TOOLS / "mpich-4"
TORCH = TOOLS / "torch-2.13.0"


def isolated(*argv):
    """The command, in a network that has only a loopback. It keeps the process id."""
    need("unshare", "ip")
    flags = "--net" if os.getuid() == 0 else "-rn"
    return ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *map(str, argv)]


def _installed(path):
    return str(path) if path.exists() else missing(path.name)


def mpiexec(ranks, *argv):
    return isolated(_installed(MPI / "bin/mpiexec"), "-n", ranks, *argv)


def mpi_flags():
    """For gcc, g++ or nvcc's host compiler."""
    _installed(MPI / "bin/mpiexec")
    return [f"-I{MPI}/include", f"-L{MPI}/lib", "-lmpi", f"-Wl,-rpath,{MPI}/lib"]


def mpi_program(source):
    need("gcc")
    return str(toolchain.host_program(source, "-g", *mpi_flags()))


def torch_python():
    return _installed(TORCH / "bin/python")


def torchrun(ranks, *argv):
    """Gloo would take the address of the host's name, which that network lacks."""
    launcher = [_installed(TORCH / "bin/torchrun"), "--nproc-per-node", ranks, "--master-addr", "127.0.0.1"]
    return isolated("env", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", *launcher, *argv)


def cuda_mpi_program(source):
    need("nvcc", "g++")
    include, *links = mpi_flags()
    return str(toolchain.cuda_program(source, ("-g", "-G", include), links=tuple(links)))
