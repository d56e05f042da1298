"""Small data sets, written in the layouts in which users download them."""

import json


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def okvqa(folder, subtype, rows, category="eight"):
    """Rows of (question id, image id, question, ten answers); an answer is a text, or a pair of natural and stemmed."""
    questions = [{"question_id": number, "image_id": photo, "question": text} for number, photo, text, _ in rows]
    annotations = [
        {
            "question_id": number,
            "image_id": photo,
            "question_type": category,
            "answers": [
                dict(zip(("raw_answer", "answer"), (answer,) * 2 if isinstance(answer, str) else answer, strict=True))
                for answer in answers
            ],
        }
        for number, photo, _, answers in rows
    ]
    return [
        write_json(folder / f"OpenEnded_mscoco_{subtype}_questions.json", {"questions": questions}),
        write_json(folder / f"mscoco_{subtype}_annotations.json", {"annotations": annotations}),
    ]


def aokvqa(folder, split, photos, **fields):
    row = {"question": "What is it?", "choices": ["cab", "bus", "van", "tram"], "difficult_direct_answer": False}
    if split != "test":
        row |= {"correct_choice_idx": 1, "direct_answers": ["bus"] * 2 + ["coach"] * 8}
    rows = [{**row, "question_id": f"q{photo}", "image_id": photo, **fields} for photo in photos]
    return write_json(folder / f"aokvqa_v1p0_{split}.json", rows)


FVQA_FACTS = {
    "dbpedia/1": {
        "e1_label": "Doughnut",
        "r": "transnbhd",
        "e2_label": "Category:Fast_food",
        "surface": "[[donut]] belongs to the category of [[Fast food]]",
    },
    "conceptnet/2": {"e1_label": "leg", "r": "/r/PartOf", "e2_label": "dog", "surface": "*[[a dog]] has [[legs]]"},
    "webchild/3": {"e1_label": "bus", "r": "slow#f", "e2_label": "car", "surface": "[[bus]] is slower than [[car]]"},
}


def fvqa(folder):
    rows = [("COCO_val2014_000000000042.jpg", "a donut", "dbpedia/1"), ("ILSVRC_7.JPEG", "Dogs", "conceptnet/2")]
    questions = {
        str(at): {"img_file": photo, "question": "Which?", "answer": answer, "fact": [fact], "kb_source": "kb"}
        for at, (photo, answer, fact) in enumerate(rows)
    }
    write_json(folder / "new_dataset_release/all_qs_dict_release.json", questions)
    write_json(folder / "new_dataset_release/all_fact_triples_release.json", FVQA_FACTS)
    (folder / "Name_Lists").mkdir()
    for name, (photo, *_) in zip(("train_list_0.txt", "test_list_0.txt"), rows, strict=True):
        (folder / "Name_Lists" / name).write_text(photo + "\r\n")


def labels(folder, by_photo):
    rows = (json.dumps({"image_id": photo, "labels": names}) for photo, names in by_photo.items())
    (folder / "labels.jsonl").write_text("\n".join(rows))
