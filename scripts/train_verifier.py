"""Tunes one of the verifier's two models to say whether one answer serves two questions.

    python -m scripts.train_verifier quick|careful [../shared/data]

Only low-rank changes to its matrices (LoRA) and an output layer are trained, so the result is small enough to
ship. Needs the `train` dependency group. Run `scripts.fit_matcher` afterwards.
"""

import random
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from tqdm import tqdm
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from scripts.pairs import Pair, all_pairs, undecided
from semcache_core.models.files import REVISIONS
from semcache_core.models.verifiers import LocalVerifier, in_reading_order

RANKS = {"quick": 32, "careful": 16}
LEARNING_RATES = {"quick": 1.5e-3, "careful": 8e-4}
EPOCHS = 2
BATCH = 32
SETTLED_SHARE = 0.35
"""The verifier learns from pairs that a guard settles too, but it will never be asked about them."""


class LowRank(torch.nn.Module):
    def __init__(self, frozen: torch.nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = torch.nn.Linear(frozen.in_features, rank, bias=False)
        self.up = torch.nn.Linear(rank, frozen.out_features, bias=False)
        torch.nn.init.zeros_(self.up.weight)

    def forward(self, value):
        return self.frozen(value) + self.up(self.down(value))


def tunable_model(base: str, rank: int):
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = AutoModel.from_pretrained(
        base, revision=REVISIONS[base], add_pooling_layer=False, dtype=torch.bfloat16, **no_dropout
    ).requires_grad_(False)
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.set_submodule(name, LowRank(module, rank))
    model.verdict = torch.nn.Linear(model.config.hidden_size, 1)
    torch.nn.init.zeros_(model.verdict.weight)
    return model


def epoch(pairs: list[Pair], tokenizer) -> list[list[tuple[dict, bool]]]:
    """Batches of like length, since padding costs as much as text."""
    chosen = [pair for pair in pairs if random.random() < SETTLED_SHARE or undecided(pair)]
    examples = [(tokenizer(*in_reading_order(pair.a, pair.b)), pair.same) for pair in chosen]
    examples.sort(key=lambda example: len(example[0]["input_ids"]) + 2 * random.random())
    batches = [examples[start : start + BATCH] for start in range(0, len(examples), BATCH)]
    return random.sample(batches, len(batches))


def main(which: str, data: str = "../shared/data") -> None:
    random.seed(0)
    torch.manual_seed(0)
    encoder = getattr(LocalVerifier(), which)
    model = tunable_model(encoder.model, RANKS[which])
    tokenizer = AutoTokenizer.from_pretrained(encoder.model, revision=REVISIONS[encoder.model])
    pairs = [pair for pair in all_pairs(Path(data)) if not pair.is_set_aside]
    batches = [batch for _ in range(EPOCHS) for batch in epoch(pairs, tokenizer)]
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), lr=LEARNING_RATES[which], fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 20, len(batches))
    for batch in (progress := tqdm(batches)):
        inputs, same = zip(*batch, strict=True)
        with torch.autocast("cpu", torch.bfloat16):
            first_token = model(**tokenizer.pad(inputs, return_tensors="pt")).last_hidden_state[:, 0]
        log_odds = model.verdict(first_token.float())[:, 0]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(log_odds, torch.tensor(same).float())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        progress.set_postfix(loss=loss.item(), refresh=False)
    save_file({name: weight.detach().half() for name, weight in trained.items()}, encoder.tuning)


if __name__ == "__main__":
    main(*sys.argv[1:])
