"""A transformers model that outlives its process. run.sh provides the daemon and the wheel."""

import subprocess
import sys

import pytest

import peercopy

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
LABELS = {"model": "small-llama"}


def build(device):
    config = transformers.LlamaConfig(
        vocab_size=4000,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=3,
        num_attention_heads=4,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        return transformers.LlamaForCausalLM(config).to(torch.bfloat16).eval()


def logits(model):
    with torch.no_grad():
        return model(torch.arange(50, device="cuda")[None]).logits


def test_a_model_is_attached_by_another_process(tmp_path):
    subprocess.run([sys.executable, __file__, tmp_path / "logits"], check=True)
    expected = torch.load(tmp_path / "logits")
    client = peercopy.Client()

    def check(name):
        model = build("meta")
        before = torch.cuda.memory_allocated()
        peercopy.torch.attach_module(model, name, expect=LABELS)
        assert torch.cuda.memory_allocated() <= before
        assert model.lm_head.weight is model.model.embed_tokens.weight
        assert torch.equal(logits(model), expected)

    check("model")
    client.evict("model")
    assert client.buffer("model").mirror == "device-unallocated"
    client.restore("model")
    check("model")
    client.save("model", tmp_path / "model.safetensors")
    client.load(tmp_path / "model.safetensors", "loaded")
    check("loaded")

    # The library's own checkpoint has neither the tied name nor the computed buffers.
    original = build("cuda")
    original.save_pretrained(tmp_path / "shards", max_shard_size="2MB")
    client.load(tmp_path / "shards", "sharded")
    with pytest.raises(peercopy.InvalidArgumentError, match="inv_freq"):
        peercopy.torch.attach_module(build("meta"), "sharded")
    engine = build("cuda")
    addresses = [parameter.data_ptr() for parameter in engine.parameters()]
    assert peercopy.torch.pull(engine, "sharded") == 1
    assert torch.equal(logits(engine), logits(original))
    with pytest.raises(peercopy.DeadlineExceededError):
        peercopy.torch.pull(engine, "sharded", after=1, timeout=0.1)
    peercopy.torch.pull(engine, "model")
    assert torch.equal(logits(engine), expected)
    assert addresses == [parameter.data_ptr() for parameter in engine.parameters()]


def test_live_tensors_keep_types_strides_and_aliases():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)
        fused = torch.randn(64, 96, device="cuda", requires_grad=True)
        tensors = {
            "fused": fused,
            "key": fused[:, 32:64],
            "turned": fused.T,
            "fp8": fused.to(torch.float8_e4m3fn),
            "cpu": torch.arange(5),
            "none": torch.empty(0, 3, device="cuda"),
        }
        peercopy.torch.publish("live", tensors)
    for copy in False, True:
        attached = peercopy.torch.attach("live", copy=copy)
        for name, tensor in tensors.items():
            assert attached[name].dtype == tensor.dtype and attached[name].is_cuda
            assert torch.equal(attached[name].float().cpu(), tensor.float().cpu())
        assert attached["key"].stride() == (96, 1)
        assert attached["key"].data_ptr() == attached["fused"].data_ptr() + 32 * 4
    attached["fused"].zero_()
    assert peercopy.torch.attach("live")["fused"].any()


if __name__ == "__main__":
    published = build("cuda")
    peercopy.torch.publish("model", published, LABELS)
    torch.save(logits(published), sys.argv[1])
