"""The gated recurrence that ConvGRU (eq. 4.1 to 4.4) and the STMM (eq. 4.5 to 4.8) share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mmocc.models.necks.temporal_neck import RecurrentNeck, State, add_identity, create_conv3x3

Activation = Callable[[Tensor], Tensor]


class GatedCell(nn.Module):
    """A convolutional GRU cell.

    It is initialized with open gates and the input as its candidate, so trained heads stay valid.

    Args:
        channels: The channel count of the input and of the memory.
        gate: The activation of the update and reset gates.
        activation: The activation of the candidate memory.
    """

    def __init__(self, channels: int, *, gate: Activation, activation: Activation) -> None:
        super().__init__()
        self.gate, self.activation = gate, activation
        self.from_frame = create_conv3x3(channels, expansion=3)  # W_z, W_r, W
        self.gates_from_memory = create_conv3x3(channels, expansion=2, bias=False)  # U_z, U_r
        self.from_memory = create_conv3x3(channels, bias=False)  # U
        nn.init.ones_(self.from_frame.get_parameter("bias")[: 2 * channels])
        add_identity(self.from_frame.weight[2 * channels :])

    def forward(self, frame: Tensor, memory: Tensor) -> Tensor:
        """Advance the recurrence by one frame.

        Args:
            frame: Features of shape (B, C, H, W).
            memory: The previous memory, of the same shape.

        Returns:
            The next memory, of the same shape.
        """
        w_z, w_r, w = self.from_frame(frame).chunk(3, dim=1)
        u_z, u_r = self.gates_from_memory(memory).chunk(2, dim=1)
        update, reset = self.gate(w_z + u_z), self.gate(w_r + u_r)
        candidate = self.activation(w + self.from_memory(memory * reset))
        return torch.addcmul(memory, update, candidate - memory)


class GatedNeck(RecurrentNeck):
    """A neck whose memory is the output of a GatedCell, which takes the same arguments."""

    def __init__(self, channels: int, *, gate: Activation, activation: Activation) -> None:
        super().__init__()
        self.cell = GatedCell(channels, gate=gate, activation=activation)

    def update(self, frame: Tensor, past: State) -> State:
        """See RecurrentNeck."""
        return {"memory": self.cell(frame, past["memory"])}
