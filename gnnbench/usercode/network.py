"""What a user's layers and whole models have in common: the engine trains both."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator

from torch import nn
from torch.nn.parameter import is_lazy

from gnnbench.errors import ModelError
from gnnbench.models.base import Hyper, Trained
from gnnbench.models.defaults import OPTIONS
from gnnbench.ops.seeding import seed_everything
from gnnbench.spec.hyperparameters import PER_RUN, Hyperparameters
from gnnbench.tasks.base import Needs
from gnnbench.tasks.batch import NotPackableError
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import Wiring
from gnnbench.usercode.inputs import made_up, offered
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.state import attributes, difference, tensors


def graph_changes(task: str, options: Hyper) -> bool:
    """Tell whether a model sees another graph from one step to the next."""
    return bool(task == "graph" or options.get("hide_targets") or options["drop_edge"])


class UserNetwork(UserCode, Trained):
    is_user_code = True

    @abstractmethod
    def wiring(self, shape: Shape) -> Wiring: ...

    @property
    def taken_options(self) -> set[str]:
        """These training options have the names of constructor arguments, and so those keys are the constructor's."""
        return set(filter(self.constructor.names, (*OPTIONS, *self.optional)))

    @property
    def per_run_options(self) -> tuple[str, ...]:
        return tuple(key for key in PER_RUN if key not in self.taken_options)

    def without_taken(self, declared: Hyperparameters) -> Hyperparameters:
        return {key: each for key, each in declared.items() if key not in self.taken_options}

    def training_options(self, params: Hyper) -> Hyper:
        return super().training_options({key: value for key, value in params.items() if key not in self.taken_options})

    def inert(self, params: Hyper) -> dict[str, str]:
        return {key: need for key, need in super().inert(params).items() if key not in self.taken_options}

    def needs(self, shape: Shape) -> Needs:
        return Needs(edge_index=True)

    def offered(self, shape: Shape) -> tuple[str, ...]:
        # A constructor that requires the width of the edge features is of a model that needs some.
        return (*offered(shape), *["edge_attr"] * ("edge_dim" in self.constructor.required))

    def unfit(self, shape: Shape) -> str | None:
        lacking = [name for name in self.wiring(shape).names if name not in (*self.offered(shape), *made_up(shape))]
        if not lacking:
            return None
        if lacking[0] == "pos":
            return "it needs node positions"
        if lacking[0] in ("val_mask", "test_mask"):
            return f"it needs `{lacking[0]}`, which no model may see"
        return f"it needs `{lacking[0]}`, which this {shape.task} task lacks and a `transform` could add"

    def used_inputs(self, shape: Shape) -> set[str] | None:
        return set(self.wiring(shape).names)

    def flat_inputs(self, shape: Shape, node_codes: bool, edge_codes: bool) -> tuple[str, ...]:
        """Name the inputs that keep the data's one dimension. A linear map of a given width needs two."""
        kept = {"x": node_codes, "edge_attr": edge_codes or not self.constructor.names("edge_dim")}
        return tuple(name for name in shape.flat if kept[name])

    def constructed(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> nn.Module:
        module = super().constructed(inputs, outputs, shape, params)
        for part in module.modules():
            # Where the graph changes, a cached one would be the wrong one.
            if getattr(part, "cached", None) is True and graph_changes(shape.task, self.training_options(params)):
                part.cached = False
            # An empty buffer that no checkpoint would hold is a cache, and needs no place among the best weights.
            for name in [name for name in part._non_persistent_buffers_set if part._buffers[name] is None]:
                delattr(part, name)
                setattr(part, name, None)
        return module

    def materialised(self, module: nn.Module, rehearsed_twin: Callable[[], nn.Module]) -> nn.Module:
        """Give lazy parameters their sizes and values from a twin that has seen a graph."""
        held = tensors(module)
        if not any(map(is_lazy, held.values())):
            return module
        with self.imported():  # A fresh import keeps even a class attribute from caching the twin's graph.
            twin = rehearsed_twin()
        for name, sized in tensors(twin).items():
            if name in held and is_lazy(held[name]):
                held[name].materialize((0,))  # type: ignore[attr-defined]
                if not is_lazy(sized):  # A parameter that `forward` never uses stays lazy.
                    held[name].data = sized.data
            # The bias of a lazy weight has its shape at once, but its values later.
            elif name in held and isinstance(sized, nn.Parameter) and sized.shape == held[name].shape:
                held[name].data = sized.data
        return module

    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        runs, first = list(runs), None
        for params, seed in runs:
            seed_everything(seed)
            module = self.build_in_pack(shape, params, [params for params, _ in runs]).train()
            if not any(parameter.requires_grad for parameter in module.parameters()):
                raise ModelError("it has no parameters to train.")
            if len(runs) > 1:
                state = attributes(module) | {name: tensor.shape for name, tensor in tensors(module).items()}
                if name := difference(first := first or state, state):
                    raise NotPackableError(f"all runs would share `{name}`, which differs between them")
            yield module

    def build_in_pack(self, shape: Shape, params: Hyper, packmates: list[Hyper]) -> nn.Module:
        return self.build(shape, params)

    def edge_width(self, params: Hyper) -> int:
        return 3 * params["hidden"] if isinstance(params.get("hidden"), int) else 192
