"""The table of errors, against NVIDIA's own headers and libraries, and the many ways in which programs print one."""

import ctypes
import re
import shutil
from pathlib import Path

import pytest

from cudaview.catalogue.cuda_errors import ErrorClass, all_errors, error_numbered
from tests.conftest import missing
from tests.logs.forms import explained, ids, said

OF_CUDA = [error for error in all_errors() if error.library == "CUDA"]


@pytest.fixture(scope="module")
def toolkit():
    nvcc = shutil.which("nvcc") or missing("nvcc")
    return Path(nvcc).resolve().parent.parent


def test_the_table_agrees_with_the_toolkits_headers(toolkit):
    for header, prefix, column in [("driver_types.h", "cudaError", "name"), ("cuda.h", "CUDA_ERROR_", "driver_name")]:
        text = next(toolkit.glob(f"**/include/{header}")).read_text()
        defined = {name: int(number) for name, number in re.findall(rf"(?m)^\s*({prefix}\w+)\s*=\s*(\d+)", text)}
        defined.pop("cudaErrorApiFailureBase", None)
        ours = {getattr(error, column): error.number for error in OF_CUDA if getattr(error, column).startswith(prefix)}
        assert len(defined) > 90 and ours == defined


def test_the_texts_are_the_runtimes_own(toolkit):
    describe = ctypes.CDLL(str(next(toolkit.glob("**/libcudart.so.*")))).cudaGetErrorString
    describe.restype = ctypes.c_char_p
    described = [error for error in OF_CUDA if error.text]
    assert [error.text for error in described] == [describe(error.number).decode().rstrip(".") for error in described]


def test_every_error_is_found_by_each_of_its_spellings():
    for error in all_errors():
        lines = [f"call failed: {name}" for name in (error.name, error.driver_name) if name]
        if error.library == "CUDA":
            lines.append(f"CUDA error {error.number}")
        if error.text and error.name != "cudaErrorInvalidSource":  # which has the text of another
            lines.append(f"{'NCCL' if error.library == 'NCCL' else 'CUDA'} error: {error.text}")
        lines += [f"CUDA error: {text}" for text in error.other_texts]
        for line in lines:
            assert [finding.get("error") for finding in explained(line)] == [error.name], line


def test_the_advice_follows_the_class():
    for error in all_errors():
        (finding,) = explained(f"failed: {error.name}")
        hunts_a_kernel = "cudaview catch" in finding["fix"]
        assert not hunts_a_kernel or error.kind in (ErrorClass.FAULT, ErrorClass.UNCLEAR), error.name
    assert "cudaview catch" in explained(f"failed: {error_numbered(715).name}")[0]["fix"]


@pytest.mark.parametrize(
    ("line", "error", "place"),
    [
        ("GPUassert: invalid argument sort.cu 41", "cudaErrorInvalidValue", "sort.cu:41"),
        (
            "Failed: Cuda error /w/ring.cuh:88 'invalid device function'",
            "cudaErrorInvalidDeviceFunction",
            "/w/ring.cuh:88",
        ),
        ("CUDA error (hopper/launch.h:175): invalid argument", "cudaErrorInvalidValue", "hopper/launch.h:175"),
        ("Cuda error in file 'fft.cu' in line 9 : unspecified launch failure.", "cudaErrorLaunchFailure", "fft.cu:9"),
        ("Error misaligned address at line 70 in file ops.cu", "cudaErrorMisalignedAddress", "ops.cu:70"),
        ("an illegal instruction was encountered in ./a.cu at line 2", "cudaErrorIllegalInstruction", "./a.cu:2"),
        (
            "check FAIL file=/s/m.cu line=30 error=77 : an illegal memory access was",
            "cudaErrorIllegalAddress",
            "/s/m.cu:30",
        ),
        (r"CUDA error 2 at D:\work\pool.cu:60: out of memory", "cudaErrorMemoryAllocation", r"D:\work\pool.cu:60"),
        ("cudaMemcpy failed with error 700", "cudaErrorIllegalAddress", None),
        ("RuntimeError: cuda runtime error (59)", "cudaErrorAssert", None),
        (
            "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version",
            "cudaErrorInsufficientDriver",
            None,
        ),
        ("RuntimeError: No CUDA GPUs are available", "cudaErrorNoDevice", None),
        (
            "E tensorflow/stream_executor/cuda/cuda_dnn.cc:338] no handle: CUDNN_STATUS_INTERNAL_ERROR",
            "CUDNN_STATUS_INTERNAL_ERROR",
            None,
        ),
        ("cuDNN error: CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH", "CUDNN_STATUS_BAD_PARAM", None),
        (
            "OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376.",
            "cudaErrorLaunchOutOfResources",
            None,
        ),
        ("FAILED a.py::test_b - RuntimeError: CUDA error: an illegal mem...", "cudaErrorIllegalAddress", None),
        ("RuntimeError: CUDA error: something quite new", None, None),
    ],
)
def test_a_programs_own_way_to_print_an_error(line, error, place):
    (finding,) = explained(line)
    surfaced = finding.get("surfaced_at")
    assert (finding["severity"], finding.get("error")) == ("error", error)
    assert (surfaced and f"{surfaced['file']}:{surfaced['line']}") == place


@pytest.mark.parametrize(
    "line",
    [
        "INFO If you are running out of memory on the GPU, consider a smaller batch",
        "Too many CUDA graphs may lead to out of memory errors.",
        "If you get CUDA out of memory, try a smaller model",
        "mount: invalid argument",
        "a.c:3: runtime error: load of misaligned address 0x1001 for type int",
        "   31 |   if (status == cudaErrorNotReady) continue;",
        "CUDA error: no error",
        "cuda:0 error 0.125 at step 700",
        "status CUBLAS_STATUS_SUCCESS",
    ],
)
def test_words_that_are_no_error(line):
    assert explained(line) == []


def test_the_error_of_another_vendor_is_only_quoted():
    (finding,) = explained("RuntimeError: HIP error: an illegal memory access was encountered")
    assert (finding["id"], finding.get("error")) == ("program-error", None)


def test_one_error_is_one_finding_however_often_it_is_printed():
    error = "CUDA error: misaligned address"
    (finding,) = explained(f"RuntimeError: {error}", "terminate called", f"  what():  {error}", f"[rank1]: {error}")
    assert (finding["count"], finding["ranks"]) == (1, [1])


def test_a_warning_is_no_failure_unless_a_kernel_has_crashed():
    severities = [
        explained(line)[0]["severity"]
        for line in (
            "UserWarning: CUDA initialization: Error 804: forward compatibility was attempted on non supported HW",
            "[W CUDAGuardImpl.h:115] Warning: CUDA warning: an illegal memory access was encountered",
            "NCCL error in: a.cpp:1, unhandled system error (run with NCCL_DEBUG=INFO for details)",
        )
    ]
    assert severities == ["warning", "error", "error"]


ASSERT = "{}:250: kernel: block: [0,0,0], thread: [3,0,0] Assertion `{}` failed.".format


@pytest.mark.parametrize(
    ("expression", "meaning"),
    [
        ("t >= 0 && t < n_classes", "label"),
        ('ind >=0 && ind < ind_dim_size && "vectorized gather kernel index out of bounds"', "embedding"),
        ('idx_dim >= 0 && idx_dim < index_size && "index out of bounds"', "scatter"),
        ('-sizes[i] <= index && index < sizes[i] && "index out of bounds"', "indexed with a tensor"),
        ("index out of bounds: 0 <= tmp4 < 50", "torch.compile"),
        ("probability tensor contains either `inf`, `nan` or element < 0", "NaN"),
        ("input_val >= zero && input_val <= one", "binary cross entropy"),
        ("row < rows", "Find the call"),
    ],
)
def test_what_pytorchs_asserts_mean(expression, meaning):
    (finding,) = explained(ASSERT("Loss.cu", expression))
    assert finding["message"] == expression and meaning in said(finding)


def test_a_windows_path_gets_a_short_name():
    (finding,) = explained(ASSERT(r"C:\build\aten\Loss.cu", "ok"))
    assert finding["summary"] == "An assert failed on the GPU at Loss.cu:250: ok"


ILLEGAL, CUBLAS = "CUDA error: an illegal memory access was encountered", "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"


@pytest.mark.parametrize(
    ("lines", "errors"),
    [
        ([ASSERT("a.cu", "ok"), CUBLAS], ["cudaErrorAssert"]),
        ([CUBLAS, ASSERT("a.cu", "ok")], ["cudaErrorAssert", "CUBLAS_STATUS_EXECUTION_FAILED"]),
        (["CUDA error: device-side assert triggered", ASSERT("a.cu", "ok")], ["cudaErrorAssert"]),
        ([ASSERT("a.cu", "ok"), ILLEGAL], ["cudaErrorAssert", "cudaErrorIllegalAddress"]),
        (["CUDA error 900", "CUDA error 901"], ["cudaErrorStreamCaptureUnsupported"]),
        ([f"[rank0]: {CUBLAS}", f"[rank0]: {ILLEGAL}"], ["cudaErrorIllegalAddress"]),
        ([f"[rank0]: {ILLEGAL}", f"[rank1]: {CUBLAS}"], ["cudaErrorIllegalAddress", "CUBLAS_STATUS_EXECUTION_FAILED"]),
        ([f"[rank0]: {ILLEGAL}", "[rank1]: CUDA error 716"], ["cudaErrorIllegalAddress", "cudaErrorMisalignedAddress"]),
    ],
)
def test_an_error_is_folded_only_by_rule_and_order(lines, errors):
    findings = explained(*lines)
    assert [finding["error"] for finding in findings] == errors
    assert len(errors) == 2 or findings[0]["inferred"]


def test_another_ranks_error_survives_the_folding_of_this_ranks():
    access = "[rank0]: ========= Invalid __global__ read of size 4 bytes"
    findings = explained(access, f"[rank0]: {ILLEGAL}", f"[rank1]: {ILLEGAL}")
    assert [(finding["id"], finding["ranks"]) for finding in findings] == [("invalid-read", [0]), ("cuda-error", [1])]


def test_a_kernels_xid_does_not_explain_a_gpu_that_falls_off_the_bus():
    xid = "[1.{}] NVRM: Xid (PCI:0000:01:00): {}, pid=7, name=a, text".format
    assert ids(explained(xid(1, 13), xid(2, 79))) == ["xid-hardware", "xid-kernel"]
    assert ids(explained(xid(1, 48), xid(2, 13))) == ["xid-hardware"]
    assert "xid-unknown" not in ids(explained(*(xid(code, code) for code in (11, 25, 32, 69, 137, *range(143, 151)))))


@pytest.mark.parametrize(
    "line",
    [
        "NVRM: Xid (PCI:0000:01:00): 45, pid=7, name=a, Ch 00000001 caused by previous Xid 149",
        "[ 9.1] NVRM: fallen off the bus and is not responding to commands.",
        "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\nNVRM: GPU 0: GPU has fallen off the bus.",
    ],
)
def test_a_fault_of_the_hardware_whose_own_xid_may_be_missing(line):
    assert ids(explained(line)) == ["xid-hardware"]


def test_an_abort_over_an_error_is_not_said_to_show_no_fault():
    error, crash = explained(ILLEGAL, 'Thread 1 "app" received signal SIGABRT, Aborted.')
    assert (error["id"], crash["id"]) == ("cuda-error", "host-crash") and "no fault" not in said(crash)
