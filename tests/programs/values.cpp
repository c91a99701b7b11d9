int total;

int main()
{
    for (int n = 0; n < 5; n++) total += n;
    return 0;
}
