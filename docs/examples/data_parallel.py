"""One model, trained by several processes that share each batch.

    torchrun --nproc-per-node=2 docs/examples/data_parallel.py

With device="cuda", each process takes the GPU of its local rank.
"""

import torch.distributed as dist
from sklearn.pipeline import make_pipeline

from skts import PatchTSTRegressor, Windowizer, backtest, datasets, save

df = datasets.make_hourly(days=60)
model = PatchTSTRegressor(pred_len=24, batch_size=64, max_epochs=3, distributed=True, random_state=0)
pipe = make_pipeline(Windowizer(96), model).fit(df[:-240])  # every process passes the same data
if dist.get_rank() == 0:
    print(backtest(pipe, df, start=-240).metrics(by="target").round(2))
    save(pipe.set_params(patchtstregressor__distributed=False), "parallel.skts")
dist.destroy_process_group()
