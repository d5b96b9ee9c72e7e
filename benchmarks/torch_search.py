"""examples/decoding/beam_search.rnn as a PyTorch loop, with all hypotheses in one batch."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.nn.functional import linear

from benchmarks.engines import Arrays, Runner

BEAMS, END = 4, 1


def load(weights: Path, limit: int, threads: int) -> Runner:
    torch.set_num_threads(threads)
    w = load_file(weights)
    size, hidden = w["O"].shape
    encoder, decoder = torch.nn.LSTM(hidden, hidden), torch.nn.LSTMCell(hidden, hidden)
    for layer, module in enumerate((encoder, decoder)):
        given = [*(w[f"lstm.{layer}.{name}"] for name in "WUb"), torch.zeros(4 * hidden)]
        module.load_state_dict(dict(zip(module.state_dict(), given, strict=True)))
    only_end = torch.full((size,), -torch.inf).index_fill(0, torch.tensor(END), 0)

    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        """All rows are full."""
        memory, state = encoder(w["E"][torch.from_numpy(inputs["source"])])
        memory, rows = memory.transpose(0, 1).contiguous(), memory.shape[1]
        d, m = (part[0].repeat_interleave(BEAMS, 0) for part in state)
        scores = torch.tensor([0.0] + [-torch.inf] * (BEAMS - 1)).repeat(rows, 1)
        word, firsts = torch.zeros(rows * BEAMS).long(), BEAMS * torch.arange(rows)[:, None]
        history = torch.zeros(limit, rows * BEAMS).long()
        for step in range(limit):
            d, m = decoder(w["F"][word], (d, m))
            context = (d.view(rows, BEAMS, -1) @ memory.mT).softmax(2) @ memory
            attended = linear(torch.cat([context.flatten(0, 1), d], 1), w["C"]).tanh()
            gains = linear(attended, w["O"], w["b"]).log_softmax(1)
            gains[word == END] = only_end
            scores, chosen = (scores.view(-1, 1) + gains).view(rows, -1).topk(BEAMS)
            parent, word = (firsts + chosen // size).flatten(), (chosen % size).flatten()
            d, m, history = d[parent], m[parent], history[:, parent]
            history[step] = word
            if (word == END).all():
                break
        return {"scores": scores.numpy(), "words": history.view(limit, rows, BEAMS).numpy()}

    return run
