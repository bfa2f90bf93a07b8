def is_short(transcript):
    return len(transcript.answer) < 80
