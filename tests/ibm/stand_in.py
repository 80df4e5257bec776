"""IBM's REST service in this process, under the real client's HTTP sessions. No socket is opened."""

import json
import re
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

import numpy as np
import requests
import torch
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor import version_2_0 as schema
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from hqnn.backends.ibm.calibration import snapshot_folders
from hqnn.backends.ibm.ledger import Ledger
from hqnn.backends.interface import Shots
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters

TOKEN = "not-a-real-token-0123456789abcdefghijklmnopq"
INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/1:1::"
STOPPED_AT_LIMIT = {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305}
SYSTEM_ERROR = {"status": "Failed", "reason": "Internal error", "reason_code": 9999}


@dataclass
class Order:
    """A job as the service holds it."""

    payload: dict
    state: dict
    charge: float
    results: str = ""

    @property
    def limit(self):
        return self.payload.get("cost")

    @property
    def circuit(self):
        return _decoded(self.payload["params"])[1].items[0].circuit


@dataclass
class Fault:
    route: str  # a regular expression for "METHOD /path"
    effect: object  # an HTTP status, a body, or an exception
    times: float
    arrives: bool  # the service acts on the request, and only its reply is spoilt


@dataclass
class Service:
    """A new job takes `state` and costs `charge`, or is stopped at its limit as IBM would."""

    state: dict = field(default_factory=lambda: {"status": "Completed"})
    charge: float = 2.0
    is_pending: bool = False
    jobs: dict = field(default_factory=dict)
    faults: list = field(default_factory=list)
    on_request: object = None
    _lock: object = field(default_factory=threading.RLock)

    @property
    def charged(self):
        return sum(job.charge for job in self.jobs.values())

    def install(self, monkeypatch):
        for name, value in {"TOKEN": TOKEN, "INSTANCE": INSTANCE, "CHANNEL": "ibm_quantum_platform"}.items():
            monkeypatch.setenv(f"QISKIT_IBM_{name}", value)
        monkeypatch.setenv("QISKIT_IBM_URL", "https://cloud.ibm.com")
        monkeypatch.setenv("USAGE_DATA_OPT_OUT", "True")
        instances = [{"crn": INSTANCE, "name": "test", "plan": "open", "tags": [], "pricing_type": "free"}]
        monkeypatch.setattr("qiskit_ibm_runtime.accounts.Account.list_instances", lambda _: instances)
        monkeypatch.setattr("ibm_cloud_sdk_core.IAMTokenManager.get_token", lambda _: "bearer")
        monkeypatch.setattr(
            "requests.adapters.HTTPAdapter.send", lambda _, request, **__: self._send(request)
        )

    def fail(self, route, effect, times=np.inf, arrives=False):
        self.faults.append(Fault(route, effect, times, arrives))

    def accept(self, payload):
        job = Order(payload, self.state, self.charge)
        if job.limit is not None and job.charge > job.limit:
            job.state, job.charge = STOPPED_AT_LIMIT, job.limit
        self.jobs[job_id := f"job{len(self.jobs)}"] = job
        return job_id

    def _send(self, request):
        url = urlsplit(request.url)
        route = f"{request.method} {url.path.removeprefix('/api/v1')}"
        if self.on_request:
            self.on_request(route)
        with self._lock:
            fault = next((f for f in self.faults if f.times and re.fullmatch(f.route, route)), None)
            if fault is None or fault.arrives:
                answer = self._answer(route, parse_qs(url.query), request.body)
            if fault:
                fault.times -= 1
                answer = fault.effect
        if isinstance(answer, BaseException):
            raise answer
        response = requests.Response()
        response.request, response.url, response.status_code = request, request.url, 200
        if isinstance(answer, int):  # an error that quotes the credentials, as a careless proxy's might
            response.status_code, answer = answer, f"no luck with {TOKEN}"
        response._content = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        return response

    def _answer(self, route, query, body):
        match route.replace(" ", "").split("/"):
            case ["GET", "backends"]:
                return {"devices": [{"name": "ibm_quito"}, {"name": "ibm_unlisted"}, {"name": "ibm_fez"}]}
            case ["GET", "backends", _, "status"]:
                return {"state": True, "status": "active"}
            case ["GET", "backends", name, document]:
                prefix = {"configuration": "conf", "properties": "props"}[document]
                path = next(
                    snapshot_folders()["fez" if name == "ibm_fez" else "quito"].glob(f"{prefix}_*.json")
                )
                return json.loads(path.read_bytes()) | {"backend_name": name}
            case ["GET", "instances", "usage"]:
                return {}
            case ["POST", "jobs"]:
                return {"id": self.accept(json.loads(body)), "backend": "ibm_quito"}
            case ["GET", "jobs"]:
                ids = [key for key, job in self.jobs.items() if query["tags"][0] in job.payload["tags"]]
                return {"jobs": [*map(self._details, ids)], "count": len(ids)}
            case [_, "jobs", job_id, *part] if job_id in self.jobs:
                return self._about(job_id, *part)
        return 404

    def _about(self, job_id, part=None):
        job = self.jobs[job_id]
        if part == "cancel":
            job.state, job.charge = {"status": "Cancelled"}, 0.0
            return ""
        if part == "metrics":
            usage = {"status": "completed", "qpu_charge_time_seconds": job.charge}
            return {"usage": {"status": "pending"} if self.is_pending else usage}
        if part == "results":
            if job.state["status"] == "Completed" and not job.results:
                job.results = _simulate(job.payload["params"], seed=list(self.jobs).index(job_id))
            return job.results
        return self._details(job_id)

    def _details(self, job_id):
        return {
            "id": job_id,
            "backend": "ibm_quito",
            "program": {"id": "executor"},
            "state": self.jobs[job_id].state,
        }


def _decoded(params):
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
    request = converter.model.model_validate(params)
    return request, converter.decoder(request)[0]


def _simulate(params, seed):
    """Noiseless shots, in the executor's format."""
    request, program = _decoded(params)
    (item,) = program.items
    gates, measured = QuantumCircuit(item.circuit.num_qubits), {}
    for step in item.circuit:
        qubits = [item.circuit.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure":
            measured[item.circuit.find_bit(step.clbits[0]).index] = qubits[0]
        else:
            gates.append(step.operation, qubits)
    rng, bits = np.random.default_rng(seed), np.empty((*item.shape, program.shots, len(measured)), bool)
    for row in np.ndindex(item.shape):
        bound = gates.assign_parameters(item.circuit_arguments[row]) if gates.parameters else gates
        bits[row] = _sample(bound, [measured[bit] for bit in sorted(measured)], program.shots, rng)
    return schema.QuantumProgramResultModel(
        data=[{"results": {"bits": CompressedTensorModel.from_numpy(bits)}, "metadata": {}}],
        metadata={"chunk_timing": []},
        passthrough_data=request.quantum_program.passthrough_data,
        semantic_role="sampler_v2",
    ).model_dump_json()


def _sample(circuit, qubits, shots, rng):
    if circuit.num_qubits < 10:
        chances = Statevector(circuit).probabilities(qubits)
        return rng.choice(len(chances), (shots, 1), p=chances) >> np.arange(len(qubits)) & 1
    # A matrix product state is small only with the qubits in the order of the line.
    place = {circuit.qubits[qubit]: index for index, qubit in enumerate(qubits)}
    in_line = QuantumCircuit(len(qubits))
    for step in circuit:
        in_line.append(step.operation, [*map(place.get, step.qubits)])
    in_line.measure_all()
    simulator = AerSimulator(method="matrix_product_state", seed_simulator=int(rng.integers(2**31)))
    memory = simulator.run(in_line, shots=shots, memory=True).result().get_memory()
    return [[bit == "1" for bit in reversed(shot)] for shot in memory]


def flips(n_wires):
    """Row k flips wire k. The ring of CNOTs does nothing to |0…0⟩, but it has to be routed."""
    wires = range(n_wires)
    gates = [Gate("CNOT", (w, (w + 1) % n_wires)) for w in wires]
    gates += [Gate("RX", (w,), Angle(batched=((w, 1.0),))) for w in wires]
    circuit = Circuit(n_wires, tuple(gates), 0, n_wires, tuple((w,) for w in wires))
    return circuit, Parameters(torch.zeros(0), torch.pi * torch.eye(n_wires))


def run(folder, circuit, parameters, name="ibm_quito", shots=64, seed=0, **options):
    program = get_backend(name, jobs_dir=folder, **options).prepare(circuit)
    return program.run(parameters, Shots(shots, np.random.default_rng(seed)), False).values


def booked(folder):
    return sum(job.seconds for job in Ledger(folder).jobs())
