"""Record a model's answers to the support set under two prompts. Usage: python record.py URL"""

import json
import sys
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer

import nbeval as nb
from nbeval.demo.assistant import DATA, read_handbook

HERE = Path(__file__).parent
passages = [passage for _, passage in read_handbook()]
search = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5))
index = search.fit_transform(passages).toarray()


def with_notes(ask):
    async def answer(question):
        best = (index @ search.transform([question]).toarray()[0]).argsort()[:-3:-1]
        return await ask({"question": question, "notes": "\n".join(passages[i] for i in best)})

    return answer


ws = nb.Workspace(":memory:")
golden = ws.load_cases(DATA / "cases.yaml")
for name, params in json.loads((HERE / "prompts.json").read_text()).items():
    ask = nb.prompt(params.pop("prompt"), base_url=sys.argv[1], **params)
    run = ws.run(golden, with_notes(ask), name=name, trials=3, concurrency=4, params=ask.params)
    print(run)
    kept = ["case_id", "trial", "output", "truncated", "input_tokens", "output_tokens"]
    run.trials[kept].to_json(
        HERE / f"{name}.jsonl", orient="records", lines=True, force_ascii=False
    )
