import streamr2 as sr

PREDICTIONS = ["predictions", "--id", "id", "--pred", "eta", "--segment", "city"]


def test_predictions_and_labels_pair_up_however_often_they_are_loaded(cli):
    cli.write("predictions", "id,eta,city\n1,10,Oslo\n2,20,Oslo\n3,30,Bern\n")
    cli.write("labels", "id;took\n1;11,5\n2;18,5\n9;4,0\n")
    assert "0 paired, 3 waiting, 0 refused" in cli("record", "eta.db", *PREDICTIONS).stdout
    for _ in range(2):
        result = cli("record", "eta.db", "labels", "--id", "id", "--true", "took")
        assert "2 paired, 1 waiting, 0 refused" in result.stdout
        assert "2 paired, 1 waiting" in cli("record", "eta.db", *PREDICTIONS).stdout
    with sr.Monitor("eta.db") as monitor:
        total = monitor.timeline("eta").total()
    assert (total.n, total.mae) == (2, 1.5)


def test_a_bad_file_makes_no_monitor(cli):
    cli.write("predictions", "id,eta,city\n,10,Oslo\n")
    result = cli("record", "eta.db", *PREDICTIONS)
    assert result.exit_code == 2
    assert "row 1 is empty" in result.stderr
    assert not (cli.folder / "eta.db").exists()
