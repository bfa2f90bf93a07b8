def case(id, input, **expect):
    return {"id": id, "input": input, "expect": expect}


def audit(workspace, *arguments):
    result = workspace.reported("audit", *arguments)
    assert result.code == 0, result.text
    return result


def run(workspace, *arguments):
    result = workspace.proctor("run", *arguments)
    assert result.code in (0, 1), result.text


def found_in(result, name):
    return next((one for one in result.json["cases"] if one["name"] == name), {})


def faults_in(result, name, *, tried=True):
    """Each as its kind, then any tool and argument."""
    return [
        " ".join(filter(None, (fault["kind"], fault.get("tool"), fault.get("argument"))))
        for fault in found_in(result, name).get("faults", [])
        if tried != ("not_tried" in fault)
    ]


def total(result, key):
    return sum(count[key] for count in result.json["faults"])
