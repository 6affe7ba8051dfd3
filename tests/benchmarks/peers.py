"""The peers' models, at the sizes of ours. Importing this needs the ``bench`` extra."""

import logging

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import DLinearModel
from neuralforecast import NeuralForecast, models

for logger in ("pytorch_lightning", "lightning", "lightning_fabric", "lightning.pytorch", "darts"):
    logging.getLogger(logger).setLevel(logging.ERROR)

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False, "accelerator": "cpu"}


def darts_series(frame):
    return TimeSeries.from_dataframe(frame.astype(np.float32))


def darts_dlinear(seq_len, pred_len, epochs, batch_size=32):
    return DLinearModel(
        seq_len,
        pred_len,
        shared_weights=True,
        n_epochs=epochs,
        batch_size=batch_size,
        random_state=0,
        pl_trainer_kwargs=QUIET,
    )


def long_frame(wide):
    long = wide.rename_axis("ds").melt(ignore_index=False, var_name="unique_id", value_name="y")
    return long.reset_index()


def neuralforecast(family, seq_len, pred_len, channels, steps, ours):
    """A NeuralForecast with the sizes in ``ours``, the parameters of our estimator."""
    options = {"windows_batch_size": ours["batch_size"], "batch_size": channels}
    if family == "PatchTST":
        options |= {"hidden_size": ours["d_model"], "linear_hidden_size": ours["d_ff"], "n_heads": ours["n_heads"]}
        options |= {"encoder_layers": ours["e_layers"], "windows_batch_size": ours["batch_size"] * channels}
    elif family == "TimeMixer":
        options |= {name: ours[name] for name in ("d_model", "d_ff", "e_layers", "down_sampling_layers")}
        options |= {"n_series": channels, "channel_independence": 1}
    elif family == "DLinear":
        options |= {"windows_batch_size": ours["batch_size"] * channels}
    elif family == "TiDE":  # two blocks, as ours has, and a narrow decoder of each step
        options |= {"hidden_size": ours["d_model"], "decoder_output_dim": 1, "temporal_decoder_dim": 32}
        options |= {"windows_batch_size": ours["batch_size"] * channels}
    else:
        options |= {"hidden_size": ours["d_model"], "conv_hidden_size": ours["d_ff"]}
        options |= {"encoder_layers": ours["e_layers"]}
        options |= {"n_head": ours["n_heads"], "factor": ours["factor"]} if family == "Informer" else {}
    if "dropout" in ours:
        options["dropout"] = ours["dropout"]
    options |= QUIET | {"accelerator": ours["device"], "devices": 1, "enable_checkpointing": False}
    model = getattr(models, family)(h=pred_len, input_size=seq_len, max_steps=steps, **options)
    return NeuralForecast([model], freq=pd.offsets.Hour())


def fit_pypots(family, task, ours, windows, labels):
    """Fit PyPOTS's model, with the epochs and sizes in ``ours``."""
    from pypots import classification, imputation

    options = {
        "n_steps": windows.shape[1],
        "n_features": windows.shape[2],
        "epochs": ours["max_epochs"],
        "batch_size": 32,
    }
    if family == "DLinear":
        options |= {"moving_avg_window_size": ours["kernel_size"], "d_model": windows.shape[2]}
    else:
        options |= {
            "n_layers": ours["e_layers"],
            "d_model": ours["d_model"],
            "d_ffn": ours["d_ff"],
            "dropout": ours["dropout"],
        }
    if family == "TimesNet":
        options |= {"top_k": ours["top_k"], "n_kernels": ours["num_kernels"]}
    elif family == "TimeMixer":
        options |= {"top_k": ours["top_k"], "channel_independence": True, "moving_avg": ours["kernel_size"]}
        options |= {"downsampling_layers": ours["down_sampling_layers"], "downsampling_window": 2}
    elif family == "Informer":
        options |= {"n_heads": ours["n_heads"], "factor": ours["factor"]}
    elif family == "PatchTST":
        width = ours["d_model"] // ours["n_heads"]
        options |= {"patch_size": ours["patch_len"], "patch_stride": ours["stride"], "n_heads": ours["n_heads"]}
        options |= {"d_k": width, "d_v": width, "attn_dropout": ours["dropout"]}
    if task == "Imputer":
        getattr(imputation, family)(device="cpu", verbose=False, **options).fit({"X": windows})
    else:
        model = getattr(classification, family)(n_classes=len(set(labels)), device="cpu", verbose=False, **options)
        model.fit({"X": windows, "y": labels})
